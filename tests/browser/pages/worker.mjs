// Runs as a Web Worker and as a service worker.
import { roundTrips } from './round-trip.mjs';

self.onmessage = (event) => {
  const answering = roundTrips().then((text) => event.ports[0].postMessage(text));
  event.waitUntil?.(answering);
};
