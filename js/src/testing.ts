export type { FakeTimers } from './testing/fake-timers';
export { ManualClock } from './testing/manual-clock';
export { MemoryStorage } from './testing/memory-storage';
export { type StopOptions, TestBroker, type TestBrokerOptions } from './testing/test-broker';
