/** Resolves to what `worker.mjs` answers. */
export function ask(worker) {
  const { port1, port2 } = new MessageChannel();
  worker.postMessage(null, [port2]);
  return new Promise((resolve) => {
    port1.onmessage = ({ data }) => resolve(data);
  });
}

export async function askServiceWorker() {
  const registration = await navigator.serviceWorker.register('/tests/browser/pages/worker.mjs', { type: 'module' });
  return ask(registration.installing ?? registration.waiting ?? registration.active);
}
