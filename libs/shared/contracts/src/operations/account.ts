import { z } from 'zod';
import { Email, Invitation, Link, Name, User } from '../access';
import { Id } from '../common';
import { IssuedPersonalKey, IssuedServiceToken, Me, NewPersonalKey, PersonalKey } from '../credentials';
import * as signIn from '../sign-in';
import { Conditional, listOf, type Operations } from './operation';

const ByLink = z.strictObject({ token: signIn.LinkToken });
const signsIn = { access: 'public', response: signIn.SignedIn } as const;
const deviceLogin = { access: 'account', response: signIn.DeviceLogin } as const;

export const accountOperations = {
  me: { summary: 'Who the credential belongs to', access: 'signed_in', response: Me },
  updateMe: {
    summary: 'Change your name, or set your email if you have none',
    access: 'account',
    query: Conditional,
    body: z.strictObject({ name: Name, email: Email }).partial(),
    response: User,
  },
  setPassword: {
    summary: 'Set your password, which ends your other sessions',
    access: 'account',
    body: z.strictObject({ password: signIn.NewPassword, currentPassword: signIn.Password.optional() }),
  },
  listKeys: { summary: 'List your personal keys', access: 'account', ...listOf(PersonalKey) },
  createKey: {
    summary: 'Create a personal key',
    access: 'account',
    body: NewPersonalKey,
    response: IssuedPersonalKey,
    status: 201,
  },
  revokeKey: { summary: 'Revoke a personal key', access: 'account' },
  createSignInLink: { summary: 'Make a link that signs you in once', access: 'account', response: Link, status: 201 },

  getSignInMethods: {
    summary: 'How people sign in here',
    access: 'public',
    response: z.object({ oidc: z.object({ label: z.string() }).nullable() }),
  },
  signIn: {
    summary: 'Sign in with email and password',
    body: signIn.SignIn.extend({ email: Email, password: signIn.Password }),
    ...signsIn,
  },
  signInByLink: { summary: 'Sign in with a link’s token', body: signIn.SignIn.extend(ByLink.shape), ...signsIn },
  resetPassword: {
    summary: 'Set a password with a reset link’s token, which revokes every other way into the account',
    body: signIn.SignIn.extend({ ...ByLink.shape, password: signIn.NewPassword }),
    ...signsIn,
  },
  signOut: { summary: 'Revoke the credential that makes this request', access: 'signed_in' },

  readInvitation: {
    summary: 'See what an invitation’s token offers',
    access: 'public',
    body: ByLink,
    response: Invitation.extend({ hasAccount: z.boolean() }),
  },
  signUp: {
    summary: 'Accept an invitation as a new user',
    body: signIn.SignIn.extend({ ...ByLink.shape, name: Name, password: signIn.NewPassword }),
    ...signsIn,
  },
  acceptInvitation: { summary: 'Accept an invitation', access: 'account', body: ByLink, response: Invitation },

  startOidc: {
    summary: 'Begin to sign in with the OpenID provider; send the browser to the answer’s url',
    access: 'public',
    body: z.strictObject({
      returnTo: z
        .string()
        .regex(/^\/(?![/\\])[\x21-\x7e]{0,1000}$/, 'must be a path on this server')
        .default('/'),
      invitation: signIn.LinkToken.optional().meta({
        description: 'Accept this invitation, as a new user if need be.',
      }),
      link: z.boolean().default(false).meta({ description: 'Add the identity to the account that is signed in.' }),
    }),
    response: z.object({ url: z.string() }),
  },
  finishOidc: {
    summary: 'Where the OpenID provider sends the browser back',
    access: 'public',
    query: z.looseObject({}),
    status: 303,
  },

  startDeviceLogin: {
    summary: 'Ask for a personal key, which someone who is signed in then approves',
    access: 'public',
    body: z.strictObject({ keyName: Name }),
    response: signIn.StartedDeviceLogin,
    status: 201,
  },
  collectDeviceLogin: {
    summary: 'Get the key, once it has been approved',
    access: 'public',
    body: z.strictObject({ deviceCode: signIn.LinkToken }),
    response: z.object({ status: signIn.DeviceLoginStatus, token: z.string().nullable() }),
  },
  getDeviceLogin: { summary: 'See who asks for a key', ...deviceLogin },
  approveDeviceLogin: { summary: 'Give a device a key of yours', ...deviceLogin },
  denyDeviceLogin: { summary: 'Refuse a device its key', ...deviceLogin },

  exchangeToken: {
    summary: 'Exchange a CI job’s OIDC token for a short-lived service token',
    access: 'public',
    body: z.strictObject({ trustId: Id, idToken: z.string().trim().max(20_000) }),
    response: IssuedServiceToken,
    status: 201,
  },
} as const satisfies Operations;
