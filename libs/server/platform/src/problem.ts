import { describeFieldErrors, type FieldError, type ProblemCode, type ProblemDetails } from '@berthage/contracts';

type Extras = Pick<ProblemDetails, 'errors' | 'fixes' | 'quota' | 'needed'> & { retryAfterSeconds?: number };

/** A refusal that the caller can act on. It becomes an RFC 9457 response. */
export class Problem extends Error {
  constructor(
    readonly code: ProblemCode,
    detail: string,
    readonly extras: Extras = {},
  ) {
    super(detail);
  }

  static invalid(...errors: FieldError[]): Problem {
    return new Problem('VALIDATION_FAILED', describeFieldErrors(errors), { errors });
  }

  /** Also the answer for another tenant's resource, so it must not depend on whether the thing exists. */
  static notFound(what: string): Problem {
    return new Problem('NOT_FOUND', `${what} was not found.`);
  }
}
