const ERROR = 'E'.charCodeAt(0);

/** A message of PostgreSQL's protocol. */
export function message(type: string, body: Buffer | string = ''): Buffer {
  const header = Buffer.alloc(5, type);
  header.writeInt32BE(Buffer.byteLength(body) + 4, 1);
  return Buffer.concat([header, Buffer.from(body)]);
}

/** How a server refuses a connection. */
export function refusal(sqlState: string, text: string): Buffer {
  return message('E', `SFATAL\0VFATAL\0C${sqlState}\0M${text}\0\0`);
}

/** It goes from message to message, since a row may hold the same bytes. */
export function hasPanic(answer: Buffer): boolean {
  for (let at = 0; at + 5 <= answer.length; at += 1 + answer.readUInt32BE(at + 1)) {
    if (answer[at] === ERROR && answer.toString('latin1', at + 5, at + 12) === 'SPANIC\0') return true;
  }
  return false;
}
