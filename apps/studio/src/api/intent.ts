import { type Answer, Client, randomKey, type Request } from '@berthage/client';
import type { OperationName, ResponseOf } from '@berthage/contracts';

const server = new Client(location.origin);

/**
 * One thing that the user wants done, however many presses it takes to get an answer. Each of its operations has one
 * idempotency key, and is sent again exactly as it was sent first, so the server carries it out once.
 */
export class Intent {
  private readonly key = randomKey();
  private readonly requests = new Map<OperationName, unknown>();
  private readonly answers = new Map<OperationName, unknown>();

  async call<Name extends OperationName>(name: Name, request: Request<Name>): Promise<ResponseOf<Name>> {
    return (await this.send(name, request)).body;
  }

  async send<Name extends OperationName>(name: Name, request: Request<Name>): Promise<Answer<ResponseOf<Name>>> {
    if (!this.requests.has(name)) this.requests.set(name, { ...request, idempotencyKey: `${this.key}-${name}` });
    if (!this.answers.has(name))
      this.answers.set(name, await server.send(name, this.requests.get(name) as Request<Name>));
    return this.answers.get(name) as Answer<ResponseOf<Name>>;
  }
}
