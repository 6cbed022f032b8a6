import type { ReactNode } from 'react';
import { Link } from 'wouter';
import { client } from '../api/client';
import { useAction, useApi } from '../api/hooks';
import { useMe } from '../shell/session';
import { useFilter } from '../ui/filters';
import { Field, Form } from '../ui/form';
import { Loaded } from '../ui/loaded';
import { ErrorNotice, Notice } from '../ui/notice';
import { Facts } from '../ui/page';
import { When } from '../ui/text';
import { EntryCard } from './entry-card';

export function DevicePage(): ReactNode {
  const [code, setCode] = useFilter('code');
  return (
    <EntryCard title="Sign in a device">
      {code ? (
        <Approval userCode={code} />
      ) : (
        <Form submit="Continue" send={(typed) => Promise.resolve(setCode(typed.text('code').replace(/\s/g, '')))}>
          <Field label="The code in your terminal" name="code" autoFocus />
        </Form>
      )}
      <Link href="/">Go to Studio</Link>
    </EntryCard>
  );
}

function Approval({ userCode }: { userCode: string }): ReactNode {
  const { user } = useMe();
  const query = useApi('getDeviceLogin', { userCode }, { everyMs: false });
  const decide = useAction((name: 'approveDeviceLogin' | 'denyDeviceLogin') => client.call(name, { userCode }));
  if (decide.data?.status === 'approved')
    return <Notice tone="good">Approved. You can go back to your terminal.</Notice>;
  if (decide.data) return <Notice tone="plain">Denied. The device got no key.</Notice>;
  return (
    <Loaded query={query}>
      {(login) => (
        <>
          <p className="user-code">{login.userCode}</p>
          <Facts of={{ Device: login.keyName, Address: login.address, Asked: <When at={login.createdAt} /> }} />
          <p>
            It will get a key with all the rights of {user.email ?? user.name}. Approve only if you began this sign-in
            yourself, and your terminal shows this code.
          </p>
          <ErrorNotice error={decide.error} />
          <div className="row buttons">
            <button type="button" onClick={() => decide.mutate('denyDeviceLogin')}>
              Deny
            </button>
            <button type="button" className="primary" onClick={() => decide.mutate('approveDeviceLogin')}>
              Approve
            </button>
          </div>
        </>
      )}
    </Loaded>
  );
}
