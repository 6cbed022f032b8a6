import { STATUS_CODES } from 'node:http';
import { finished } from 'node:stream/promises';
import { type ProblemCode, type ProblemDetails, problemStatus } from '@berthage/contracts';
import { type ArgumentsHost, Catch, type ExceptionFilter, HttpException } from '@nestjs/common';
import type { FastifyReply, FastifyRequest } from 'fastify';
import { fullDiskOf, isOutage } from '../database/outage';
import { Log } from '../logging/log';
import { Problem } from '../problem';
import { shareOf } from './shares/share-requests';

const DISCARD_BODY_MS = 2000;

/** How many requests this process has refused or failed, by code. */
export const problemCounts = new Map<ProblemCode, number>();

@Catch()
export class ProblemFilter implements ExceptionFilter {
  constructor(private readonly log: Log) {}

  catch(error: unknown, host: ArgumentsHost): void {
    const request = host.switchToHttp().getRequest<FastifyRequest>();
    const problem = toProblem(error, request);
    if (!(error instanceof Problem) && problemStatus[problem.code] >= 500) {
      this.log.failure('A request failed', error, { requestId: request.id, route: request.routeOptions.url });
    }
    const send = (): void => sendProblem(host.switchToHttp().getResponse<FastifyReply>(), problem);
    const status = problemStatus[problem.code];
    // A 429 is what makes a good client slow down, so it must come at once.
    const sendInTurn =
      status < 500 && status !== 429 ? () => void shareOf(request).payForRefusal().then(send, send) : send;
    if (request.raw.complete) return sendInTurn();
    // A client that is still sending when its connection closes gets a broken pipe, and never sees the answer.
    finished(request.raw.resume(), { signal: AbortSignal.timeout(DISCARD_BODY_MS) }).then(sendInTurn, sendInTurn);
  }
}

export function sendProblem(reply: FastifyReply, problem: Problem): void {
  const { code, message } = problem;
  const { retryAfterSeconds = 1, ...extras } = problem.extras;
  const status = problemStatus[code];
  const title = STATUS_CODES[status] ?? code;
  const details: ProblemDetails = {
    type: 'about:blank',
    title,
    status,
    detail: message,
    code,
    requestId: reply.request.id,
    ...extras,
  };
  problemCounts.set(code, (problemCounts.get(code) ?? 0) + 1);
  if (status === 429 || status === 503) reply.header('retry-after', retryAfterSeconds);
  if (status === 401) reply.header('www-authenticate', 'Bearer');
  reply.header('x-request-id', details.requestId);
  reply.status(status).type('application/problem+json').send(JSON.stringify(details));
}

function toProblem(error: unknown, request: FastifyRequest): Problem {
  if (error instanceof Problem) return error;
  const fullDisk = fullDiskOf(error);
  if (fullDisk !== undefined) {
    const detail = `The ${fullDisk}'s disk is full. Try again when its operator has made room.`;
    return new Problem('UNAVAILABLE', detail, { retryAfterSeconds: 5 });
  }
  if (isOutage(error)) return new Problem('UNAVAILABLE', 'The database cannot be reached, or is busy. Try again.');
  const status = error instanceof HttpException ? error.getStatus() : (error as { statusCode?: number }).statusCode;
  if (status === 404) return Problem.notFound(`The route ${request.method} ${request.url.slice(0, 200)}`);
  if (status === 415) return new Problem('UNSUPPORTED_MEDIA_TYPE', 'The Content-Type header is not a media type.');
  if (status !== undefined && status < 500) return new Problem('VALIDATION_FAILED', (error as Error).message);
  return new Problem('INTERNAL', 'The server failed. Its log has the cause, under this request id.');
}
