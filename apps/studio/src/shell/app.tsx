import { Component, type ReactNode } from 'react';
import { Redirect, Route, Switch } from 'wouter';
import { AccountPage } from '../account/account-page';
import { hasCode } from '../api/client';
import { useApi } from '../api/hooks';
import { failureOf, lastKnown } from '../api/reading';
import { DevicePage } from '../entry/device-page';
import { EntryCard } from '../entry/entry-card';
import { InvitationPage } from '../entry/invitation-page';
import { ResetPasswordPage, SignInPage } from '../entry/sign-in-page';
import { OperatorArea } from '../operator/operator-area';
import { OrgArea } from '../org/org-area';
import { ProjectArea } from '../project/project-area';
import { Dialogs } from '../ui/dialog';
import { Loaded } from '../ui/loaded';
import { ErrorNotice } from '../ui/notice';
import { Frame, NotFound } from './frame';
import { Home } from './home';
import { type Person, Session } from './session';

const ME_EVERY_MS = 15_000;

export function App(): ReactNode {
  return (
    <Faults>
      <Switch>
        <Route path="/sign-in" component={SignInPage} />
        <Route path="/reset-password" component={ResetPasswordPage} />
        <Route path="/invitation" component={InvitationPage} />
        <Route component={SignedIn} />
      </Switch>
    </Faults>
  );
}

function SignedIn(): ReactNode {
  const query = useApi('me', {}, { everyMs: ME_EVERY_MS });
  if (hasCode(failureOf(query), 'UNAUTHENTICATED')) {
    const here = location.pathname + location.search;
    return <Redirect to={here === '/' ? '/sign-in' : `/sign-in?next=${encodeURIComponent(here)}`} replace />;
  }
  if (lastKnown(query) === undefined) {
    return (
      <EntryCard title="Berthage">
        <Loaded query={query}>{() => null}</Loaded>
      </EntryCard>
    );
  }
  return (
    <Session value={lastKnown(query) as Person}>
      <Dialogs>
        <Switch>
          <Route path="/device" component={DevicePage} />
          <Route path="/projects/:org/:slug" nest>
            {({ org, slug }) => <ProjectArea key={`${org}/${slug}`} org={org} slug={slug} />}
          </Route>
          <Route path="/orgs/:org" nest>
            {({ org }) => <OrgArea key={org} org={org} />}
          </Route>
          <Route path="/operator" nest component={OperatorArea} />
          <Route>
            <Frame links={[]}>
              <Switch>
                <Route path="/" component={Home} />
                <Route path="/account" component={AccountPage} />
                <Route component={NotFound} />
              </Switch>
            </Frame>
          </Route>
        </Switch>
      </Dialogs>
    </Session>
  );
}

/** A fault of Studio's own leaves a message, not a blank page. */
class Faults extends Component<{ children: ReactNode }, { error?: Error }> {
  override state: { error?: Error } = {};

  static getDerivedStateFromError(error: Error): { error: Error } {
    return { error };
  }

  override render(): ReactNode {
    if (this.state.error === undefined) return this.props.children;
    return (
      <EntryCard title="Studio has failed">
        <ErrorNotice error={this.state.error} />
        <a href="/">Start again</a>
      </EntryCard>
    );
  }
}
