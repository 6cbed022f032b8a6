import { test } from 'vitest';
import { useSharedInstallation } from '../support/fixtures';
import { playStory } from '../support/story';

const site = useSharedInstallation();

test('in Python: a search that is killed on the default size completes after a resize', () =>
  playStory(site, 'incident-agent-python'));
