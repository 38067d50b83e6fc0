// Shows what came back in the page and in a Web Worker, and what the page's security policy had to refuse.
import { ask } from './ask.mjs';
import { roundTrips } from './round-trip.mjs';

async function main() {
  const violations = [];
  document.addEventListener('securitypolicyviolation', ({ blockedURI }) => violations.push(blockedURI));
  const page = await roundTrips();
  const worker = await ask(new Worker(new URL('./worker.mjs', import.meta.url), { type: 'module' }));
  const output = document.body.appendChild(document.createElement('output'));
  output.textContent = JSON.stringify({ page, worker, violations });
}

main();
