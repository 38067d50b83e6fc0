// The classes whose methods tracing tools wrap. The alias package shows them where amqplib has its own.
export { Channel, ConfirmChannel } from './client/channel';
