import type { OperationName } from '@berthage/contracts';
import type { IdempotencyKey, Input, RequestShare } from '@berthage/platform';
import type { Person, Principal } from './principal';
import type { RunToken } from './run-tokens/run-tokens.store';

/** What is known of a request before it is known who makes it. */
export interface Visitor {
  operation: OperationName;
  requestId: string;
  address: string;
  /** The server's own address as people reach it, for links. */
  origin: string;
}

/** Who is calling, and for what. */
export interface Caller<Who extends Principal = Principal> extends Visitor {
  principal: Who;
  token: string;
  tokenHash: string;
  /** If the request came with one, `principal` and `tokenHash` are those of the credential that made it. */
  runToken?: RunToken | undefined;
  /** The environment that the path or the query names. */
  environment: string | undefined;
  body: unknown;
  isDryRun: boolean;
  /** The request's precondition: some fields as the caller last saw them, or null if the thing must not exist. */
  expected?: Record<string, unknown> | null | undefined;
  idempotency: IdempotencyKey | undefined;
  share: RequestShare;
}

export type Call<Name extends OperationName> = Input<Name> & { caller: Caller };

/** For an operation that no service token can reach. */
export type PersonalCall<Name extends OperationName> = Input<Name> & { caller: Caller<Person> };

export type PublicCall<Name extends OperationName> = Input<Name> & { visitor: Visitor };
