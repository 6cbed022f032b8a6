import type { DeviceLogin } from '@berthage/contracts';
import { type ReactNode, useState } from 'react';
import { Link } from 'wouter';
import { hasCode } from '../api/client';
import { useApi } from '../api/hooks';
import { failureOf } from '../api/reading';
import { useMe } from '../shell/session';
import { ActionButton } from '../ui/action-button';
import { useFilter } from '../ui/filters';
import { Field, Form } from '../ui/form';
import { Loaded } from '../ui/loaded';
import { Notice } from '../ui/notice';
import { Facts } from '../ui/page';
import { When } from '../ui/text';
import { EntryCard } from './entry-card';

export function DevicePage(): ReactNode {
  const [code = '', setCode] = useFilter('code');
  const query = useApi('getDeviceLogin', { userCode: code }, { enabled: code !== '', isSnapshot: true });
  const isUnknown = hasCode(failureOf(query), 'NOT_FOUND');
  return (
    <EntryCard title="Sign in a device">
      {isUnknown && (
        <Notice tone="bad">
          No device is waiting with the code {code}. Check it against your terminal. A code lasts ten minutes, and{' '}
          <code>berthage auth login</code> makes a new one.
        </Notice>
      )}
      {code === '' || isUnknown ? (
        <Form
          submit="Continue"
          isRepeatable
          send={(typed) => Promise.resolve(setCode(typed.text('code').replace(/\s/g, '')))}
        >
          <Field label="The code in your terminal" name="code" defaultValue={code} autoFocus />
        </Form>
      ) : (
        <Loaded query={query}>{(login) => <Approval key={login.userCode} asked={login} />}</Loaded>
      )}
      <Link href="/">Go to Studio</Link>
    </EntryCard>
  );
}

function Approval({ asked }: { asked: DeviceLogin }): ReactNode {
  const { user } = useMe();
  const [{ status, userCode, keyName, address, createdAt }, setLogin] = useState(asked);
  if (status === 'approved') return <Notice tone="good">Approved. You can go back to your terminal.</Notice>;
  if (status === 'denied') return <Notice tone="plain">Denied. The device got no key.</Notice>;
  return (
    <>
      <p className="user-code">{userCode}</p>
      <Facts of={{ Device: keyName, Address: address, Asked: <When at={createdAt} /> }} />
      <p>
        It will get a key with all the rights of {user.email ?? user.name}. Approve only if you began this sign-in
        yourself, and your terminal shows this code.
      </p>
      <div className="row buttons">
        <ActionButton label="Deny" send={(api) => api.call('denyDeviceLogin', { userCode })} onDone={setLogin} />
        <ActionButton
          label="Approve"
          look="primary"
          send={(api) => api.call('approveDeviceLogin', { userCode })}
          onDone={setLogin}
        />
      </div>
    </>
  );
}
