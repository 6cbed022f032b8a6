import { endpointOf, operations, type ResponseOf } from '@berthage/contracts';
import { Checked, Problem, Route, Settings } from '@berthage/platform';
import { Controller } from '@nestjs/common';
import { z } from 'zod';
import { readCookie, setCookie } from '../browser';
import type { PublicCall } from '../caller';
import { OidcProvider } from './oidc-provider';
import { OidcSignIns } from './oidc-sign-ins.service';

const FLOW_MS = 10 * 60_000;
const CALLBACK = endpointOf('finishOidc').path;

/** A sign-in that is under way. It lives in the browser's cookie, and holds nothing that the browser may not know. */
const Flow = operations.startOidc.body.extend({ state: z.string(), nonce: z.string(), verifier: z.string() });
type Flow = z.infer<typeof Flow>;

@Controller()
export class OidcController {
  constructor(
    private readonly provider: OidcProvider,
    private readonly signIns: OidcSignIns,
    private readonly settings: Settings,
  ) {}

  @Route('startOidc')
  async start(@Checked() { visitor, body, reply }: PublicCall<'startOidc'>): Promise<ResponseOf<'startOidc'>> {
    const { url, challenge } = await this.provider.begin(visitor.origin + CALLBACK);
    setCookie(reply, visitor.origin, 'oidc', JSON.stringify({ ...body, ...challenge } satisfies Flow), FLOW_MS);
    return { url };
  }

  /**
   * A person is looking at this answer, so a refusal too leads to a page. That page is given only the error's code, and
   * never text to show.
   */
  @Route('finishOidc')
  async finish(@Checked() call: PublicCall<'finishOidc'>): Promise<void> {
    const { visitor, reply } = call;
    setCookie(reply, visitor.origin, 'oidc', '', 0);
    const page = await this.complete(call).catch((error: unknown) => {
      if (error instanceof Problem) return `/sign-in?error=${error.code}`;
      throw error;
    });
    reply.header('location', visitor.origin + page);
  }

  private async complete({ visitor, request, reply }: PublicCall<'finishOidc'>): Promise<string> {
    const { origin } = visitor;
    const flow = parseFlow(readCookie(request, origin, 'oidc'));
    const identity = await this.provider.finish(new URL(origin + request.url), flow);
    if (flow.link) {
      await this.signIns.link(visitor, identity, readCookie(request, origin, 'session') ?? '');
    } else {
      const session = await this.signIns.signIn(visitor, identity, flow.invitation);
      setCookie(reply, origin, 'session', session, this.settings.sessionMs);
    }
    return flow.returnTo;
  }
}

function parseFlow(cookie: string | undefined): Flow {
  try {
    return Flow.parse(JSON.parse(cookie ?? ''));
  } catch {
    throw new Problem('UNAUTHENTICATED', 'This browser has begun no sign-in.');
  }
}
