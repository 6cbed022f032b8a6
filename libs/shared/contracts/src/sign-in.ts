import { z } from 'zod';
import { Name, User } from './access';
import { Timestamp } from './common';
import { MIN_PASSWORD_LENGTH } from './names';

export const Password = z.string().max(256);
export const NewPassword = Password.min(MIN_PASSWORD_LENGTH, `must have at least ${MIN_PASSWORD_LENGTH} characters`);
export const LinkToken = z.string().trim().min(1, 'must not be empty').max(200);

/** What every way of signing in takes. */
export const SignIn = z.strictObject({
  keyName: Name.optional().meta({ description: 'Answer with a new personal key of this name, and set no cookie.' }),
});

export const SignedIn = z
  .object({ user: User, token: z.string().nullable().meta({ description: 'The personal key, if one was asked for.' }) })
  .meta({ id: 'SignedIn' });
export type SignedIn = z.infer<typeof SignedIn>;

export const DeviceLoginStatus = z.enum(['pending', 'approved', 'denied']);

export const StartedDeviceLogin = z.object({
  deviceCode: z.string(),
  userCode: z.string(),
  verificationUrl: z.string(),
  intervalMs: z.int(),
  expiresAt: Timestamp,
});
export type StartedDeviceLogin = z.infer<typeof StartedDeviceLogin>;

export const DeviceLogin = z
  .object({
    userCode: z.string(),
    keyName: z.string(),
    address: z.string(),
    status: DeviceLoginStatus,
    createdAt: Timestamp,
    expiresAt: Timestamp,
  })
  .meta({ id: 'DeviceLogin' });
export type DeviceLogin = z.infer<typeof DeviceLogin>;
