// The broker, on a folder. It tells its parent where it listens.
import { Broker } from 'leveret';

const broker = await Broker.open(`file:${process.argv[2]}/broker`);
process.send((await broker.listen({ port: 0 })).url);
process.on('disconnect', () => broker.close());
