import { randomInt } from 'node:crypto';
import type { DeviceLogin, ResponseOf, StartedDeviceLogin } from '@berthage/contracts';
import { Database, Problem, type Rows } from '@berthage/platform';
import { Injectable } from '@nestjs/common';
import { Access, INSTALLATION } from '../access.service';
import { appendAuditEntry } from '../audit/audit.store';
import type { Caller, Visitor } from '../caller';
import type { Person } from '../principal';
import { hashToken, newToken } from '../tokens';
import { getUser } from '../users.store';
import {
  answerDeviceLogin,
  deleteDeviceLogin,
  findLoginByDeviceCode,
  findLoginByUserCode,
  insertDeviceLogin,
} from './device-logins.store';
import { SignIns } from './sign-ins.service';
import { countTry, forgiveOneTry } from './throttle.store';

// RFC 8628's alphabet: with no vowels it spells no words.
const LETTERS = 'BCDFGHJKLMNPQRSTVWXZ';
const LIFE_MS = 10 * 60_000;
const POLL_MS = 1000;
const STARTS_PER_ADDRESS = 50;
const WRONG_CODES_PER_USER = 20;

/** The device flow: the CLI shows a code, and gets a key once someone who is signed in has approved that code. */
@Injectable()
export class DeviceLogins {
  constructor(
    private readonly database: Database,
    private readonly access: Access,
    private readonly signIns: SignIns,
  ) {}

  async start(visitor: Visitor, keyName: string): Promise<StartedDeviceLogin> {
    const { address, origin } = visitor;
    await countTry(this.database.queries, ['device', address], STARTS_PER_ADDRESS);
    const userCode = formatUserCode(Array.from({ length: 8 }, () => LETTERS[randomInt(LETTERS.length)]).join(''));
    const [deviceCode, expiresAt] = [newToken('dev'), new Date(Date.now() + LIFE_MS)];
    await this.database.transaction(async (tx) => {
      await insertDeviceLogin(tx, { userCode, deviceCodeHash: hashToken(deviceCode), keyName, address, expiresAt });
      const actor = { actor: 'anonymous', userId: null, credentialId: null };
      await appendAuditEntry(tx, visitor, actor, { target: userCode, after: { keyName } });
    });
    const verificationUrl = `${origin}/device?code=${userCode}`;
    return { deviceCode, userCode, verificationUrl, intervalMs: POLL_MS, expiresAt: expiresAt.toISOString() };
  }

  /** The key is made when the device collects it, and not on approval, so that it never has to be stored. */
  collect(visitor: Visitor, deviceCode: string): Promise<ResponseOf<'collectDeviceLogin'>> {
    return this.database.transaction(async (tx) => {
      const login = await findLoginByDeviceCode(tx, hashToken(deviceCode));
      if (login && login.status !== 'approved') return { status: login.status, token: null };
      if (!login?.userId || !(await deleteDeviceLogin(tx, login.deviceCodeHash)))
        throw new Problem('NOT_FOUND', 'The code has expired. Sign in again.');
      const { token } = await this.signIns.completeSignIn(tx, visitor, await getUser(tx, login.userId), login.keyName);
      return { status: 'approved', token };
    });
  }

  async get({ principal }: Caller<Person>, typed: string): Promise<DeviceLogin> {
    const db = this.database.queries;
    const guesses = ['user code', principal.user.id];
    await countTry(db, guesses, WRONG_CODES_PER_USER);
    const userCode = formatUserCode(typed);
    const login = await findLoginByUserCode(db, userCode);
    if (login === null) throw new Problem('NOT_FOUND', `No device is waiting with the code ${userCode}.`);
    await forgiveOneTry(db, guesses);
    return toDeviceLogin(login);
  }

  async decide(caller: Caller<Person>, typed: string, status: 'approved' | 'denied'): Promise<DeviceLogin> {
    // An approved device collects its key within a second, and its code is then gone.
    const first = await this.access.firstAnswer(caller);
    if (first) return first.result as DeviceLogin;
    const login = await this.get(caller, typed);
    const { userCode, keyName, address } = login;
    return this.access.change(caller, INSTALLATION, async (tx) => {
      if (!(await answerDeviceLogin(tx, userCode, { status, userId: caller.principal.user.id })))
        throw new Problem('INVALID_STATE', `The code ${userCode} has already been answered.`);
      return { result: { ...login, status }, audit: { target: userCode, after: { keyName, address } } };
    });
  }
}

function formatUserCode(typed: string): string {
  const letters = typed.toUpperCase().replaceAll('-', '');
  return `${letters.slice(0, 4)}-${letters.slice(4)}`;
}

function toDeviceLogin({ userCode, keyName, address, status, createdAt, expiresAt }: Rows.DeviceLogin): DeviceLogin {
  return { userCode, keyName, address, status, createdAt: createdAt.toISOString(), expiresAt: expiresAt.toISOString() };
}
