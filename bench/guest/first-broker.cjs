// node first-broker.cjs import|require ENGINE
// Prints the milliseconds to load the package and open a first broker, and the mean for each further one.
const [how, engine] = process.argv.slice(2);
const FURTHER = 100;

async function main() {
  const start = process.hrtime.bigint();
  const elapsed = () => Number(process.hrtime.bigint() - start) / 1e6;
  const { Broker } = how === 'import' ? await import('leveret') : require('leveret');
  const loaded = elapsed();
  const brokers = [await Broker.open('memory:', { engine })];
  const first = elapsed();
  while (brokers.length <= FURTHER) brokers.push(await Broker.open('memory:', { engine }));
  console.log(JSON.stringify({ loaded, first, further: (elapsed() - first) / FURTHER }));
  for (const broker of brokers) await broker.close();
}

main();
