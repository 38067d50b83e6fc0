export { Broker } from './host/broker';
