const READY_BYTES = 64 * 1024;
// A stream that makes empty chunks without a pause never lets the event loop turn.
const READY_CHUNKS = 1024;

/** Reads a stream, and lets its first chunks be looked at before they are taken. */
export class ReadAhead {
  /** @type {Uint8Array[]} */
  chunks = [];
  /** The number of bytes that have been read ahead. */
  size = 0;
  ended = false;

  #reader;
  /** @type {ReturnType<ReadableStreamDefaultReader["read"]> | undefined} */
  #pending;

  /** @param {ReadableStream} stream */
  constructor(stream) {
    this.#reader = stream.getReader();
  }

  /** Waits for one more chunk, or for the end. */
  async readMore() {
    const chunk = toBytes(await this.#read());
    if (chunk) {
      this.chunks.push(chunk);
      this.size += chunk.length;
    } else {
      this.ended = true;
    }
  }

  /** Reads what takes no waiting. That is all of a body that was made from a string or a buffer. */
  async readReady() {
    let timer;
    /** @type {Promise<undefined>} */
    const nextTurn = new Promise((resolve) => {
      timer = setImmediate(resolve, undefined);
    });
    // It takes a second read to learn that one large chunk was the whole body.
    while (!this.ended && (this.size < READY_BYTES || this.chunks.length < 2) && this.chunks.length < READY_CHUNKS) {
      this.#pending ??= this.#reader.read();
      if (!(await Promise.race([this.#pending, nextTurn]))) break;
      await this.readMore();
    }
    clearImmediate(timer);
  }

  /** @returns {Promise<Uint8Array | undefined>} undefined at the end */
  async take() {
    return this.chunks.shift() ?? toBytes(await this.#read());
  }

  /** A stream that failed rejects the cancellation too, and has been reported already. */
  cancel = () => this.#reader.cancel().catch(() => {});

  #read() {
    const read = this.#pending ?? this.#reader.read();
    this.#pending = undefined;
    return read;
  }
}

/** @param {{done: boolean, value?: unknown}} result */
function toBytes({ done, value }) {
  if (done) return undefined;
  if (value instanceof Uint8Array) return value;
  if (typeof value === "string") return Buffer.from(value);
  throw new TypeError("a reply's stream must yield strings or Uint8Arrays");
}
