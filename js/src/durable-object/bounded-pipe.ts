import type { PipeEvents } from '../net/pipe';
import { WebSocketPipe } from '../web/websocket-pipe';

/** Bytes that a client may send while the broker is not reading. A window of unconfirmed publishes must fit. */
const MOST_UNREAD = 16 << 20;
const TRY_AGAIN_LATER = 1013;
const REASON = 'The client is too far ahead of the broker. Wait for confirms.';

/**
 * A WebSocket cannot be paused, so a client that runs too far ahead is cut off before it fills the isolate. The other
 * direction needs nothing here: `PipePeer` holds back deliveries by `buffered`.
 */
export class BoundedPipe extends WebSocketPipe {
  /** Missing while the broker is reading. */
  private unread: number | undefined;

  constructor(private readonly server: WebSocket) {
    super(server);
  }

  override listen(events: PipeEvents): void {
    let isCutOff = false;
    const data: PipeEvents['data'] = (bytes) => {
      if (this.unread !== undefined) this.unread += bytes.length;
      isCutOff = (this.unread ?? 0) > MOST_UNREAD;
      if (!isCutOff) return events.data(bytes);
      if (this.server.readyState === 1) this.server.close(TRY_AGAIN_LATER, REASON);
      this.destroy();
    };
    // With an error, the broker lets go of the client at once, and not when it has read all that it sent.
    const close = (error?: Error) => events.close(isCutOff ? new Error(REASON) : error);
    super.listen({ data, drain: () => events.drain(), close });
  }

  override setPaused(isPaused = false): void {
    this.unread = isPaused ? (this.unread ?? 0) : undefined;
  }
}
