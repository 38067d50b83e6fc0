// The HTTP port.
import * as http from 'node:http';
import * as https from 'node:https';
import type { Server, Socket } from 'node:net';
import { WebSocketServer } from 'ws';
import type { ListenOptions, Service } from '../../server/listener';
import { originOf } from '../listen';
import { MAX_WEBSOCKET_MESSAGE, WebSocketPipe } from '../pipes';

export function createHttpServer(service: Service, { tls, origins = [] }: ListenOptions): Server {
  const server = tls ? https.createServer(tls) : http.createServer();
  const webSockets = new WebSocketServer({ noServer: true, maxPayload: MAX_WEBSOCKET_MESSAGE });
  server.on('request', (_request, response) => response.writeHead(404).end());
  server.on('upgrade', (request, socket: Socket, head) => {
    if (request.headers.origin && !origins.includes(request.headers.origin)) {
      socket.end('HTTP/1.1 403 Forbidden\r\n\r\n');
      return;
    }
    webSockets.handleUpgrade(request, socket, head, (webSocket) =>
      service.accept(new WebSocketPipe(webSocket), originOf(socket)),
    );
  });
  return server;
}
