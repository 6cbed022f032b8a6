import type { OperationName } from '@berthage/contracts';
import type { IdempotencyKey, Input } from '@berthage/platform';
import type { Principal } from './decide-access';

/** Who is calling, and for what. */
export interface Caller {
  principal: Principal;
  tokenHash: string;
  operation: OperationName;
  requestId: string;
  idempotency: IdempotencyKey | undefined;
}

export type Call<Name extends OperationName> = Input<Name> & { caller: Caller };
