// What a restless client might send.
const u8 = (n) => Buffer.of(n);
const u16 = (n) => Buffer.of(n >> 8, n);
const u32 = (n) => Buffer.of(n >> 24, n >> 16, n >> 8, n);
const u64 = (n) => Buffer.concat([u32(0), u32(n)]);
const short = (text) => Buffer.concat([u8(text.length), Buffer.from(text)]);
const long = (bytes) => Buffer.concat([u32(bytes.length), Buffer.from(bytes)]);
const value = (v) => (typeof v === 'string' ? [Buffer.from('S'), long(v)] : [Buffer.from('I'), u32(v)]);
const table = (entries = {}) =>
  long(Buffer.concat(Object.entries(entries).flatMap(([key, v]) => [short(key), ...value(v)])));
const frame = (type, channel, ...parts) =>
  Buffer.concat([u8(type), u16(channel), long(Buffer.concat(parts)), u8(0xce)]);
const method = (channel, classId, id, ...fields) => frame(1, channel, u16(classId), u16(id), ...fields);

const QUEUES = ['a', 'b', 'c', 'd'];
const EXCHANGES = ['amq.direct', 'amq.fanout', 'amq.topic', 'amq.headers'];

const openChannel = (channel) => method(channel, 20, 10, short(''));
export const reopenChannel = (channel) => Buffer.concat([method(channel, 20, 41), openChannel(channel)]);

/** Logs in, and opens channel 1 with confirms and channel 2 without. */
export const greeting = () =>
  Buffer.concat([
    Buffer.from('AMQP\0\0\x09\x01'),
    method(0, 10, 11, table(), short('PLAIN'), long('\0guest\0guest'), short('en_US')),
    method(0, 10, 31, u16(10), u32(131072), u16(0)),
    method(0, 10, 40, short('/'), short(''), u8(0)),
    openChannel(1),
    method(1, 85, 10, u8(0)),
    openChannel(2),
  ]);

/** Each queue keeps its arguments for a whole run, so that declaring it again succeeds. */
export const randomQueues = (random) =>
  Object.fromEntries(
    QUEUES.map((name) => {
      const choices = [
        ['x-message-ttl', random.between(0, 300)],
        ['x-max-length', random.between(1, 20)],
        ['x-dead-letter-exchange', random.pick(EXCHANGES)],
        random.pick([
          ['x-max-priority', 3],
          ['x-queue-type', 'quorum'],
        ]),
      ];
      return [name, Object.fromEntries(choices.filter(() => random.chance(0.5)))];
    }),
  );

/** One command. `takeTag` gives a delivery of the channel to settle, if it has one. */
export function randomCommand(random, queues, channel, takeTag) {
  const name = random.pick(QUEUES);
  const on = (classId, id, ...fields) => method(channel, classId, id, ...fields);
  const onQueue = (classId, id, ...fields) => on(classId, id, u16(0), short(name), ...fields);
  const declare = () => onQueue(50, 10, u8(2), table(queues[name]));
  const headers = () => table({ [random.pick(['size', 'kind'])]: random.between(0, 1) });
  const settle = (id, bits) => {
    const tag = takeTag();
    return [on(60, id, u64(tag ?? 0), u8(tag ? bits : bits | 1))];
  };
  const publish = () => {
    const body = Buffer.alloc(random.chance(0.1) ? random.between(1, 60000) : 8, random.between(0, 255));
    return [
      on(60, 40, u16(0), short(random.pick(['', ...EXCHANGES])), short(name), u8(random.between(0, 1))),
      frame(2, channel, u16(60), u16(0), u64(body.length), u16(0x2800), headers(), u8(random.between(0, 5))),
      frame(3, channel, body),
    ];
  };
  const bind = () =>
    onQueue(50, 20, short(random.pick(EXCHANGES)), short(random.pick([name, '*', '#'])), u8(0), headers());
  const command = random.weighted([
    [40, publish],
    [8, () => [declare(), bind()]],
    [1, () => [on(50, 10, u16(0), short(''), u8(4), table())]],
    [4, () => [declare(), onQueue(60, 20, short(''), u8(random.pick([0, 0, 2])), table())]],
    [4, () => [declare(), onQueue(60, 70, u8(0))]],
    [4, () => [on(60, 10, u32(0), u16(random.between(0, 4)), u8(0))]],
    [12, () => settle(80, 0)],
    [12, () => settle(120, random.pick([0, 2]))],
    [1, () => [onQueue(50, 30, u8(0))]],
    [1, () => [onQueue(50, 40, u8(0))]],
    [2, () => [on(90, 10), ...publish(), on(90, random.pick([20, 30]))]],
    [0.3, () => [frame(random.between(1, 4), channel, u32(random.between(0, 2 ** 31)))]],
  ]);
  return Buffer.concat(command());
}
