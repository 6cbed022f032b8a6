import type { ReactNode } from 'react';
import { useLocation } from 'wouter';
import { FormButton } from '../ui/dialog';
import { Field } from '../ui/form';

export function NewProject({ org }: { org: string }): ReactNode {
  const [, navigate] = useLocation();
  return (
    <FormButton
      label="Create project"
      title="Create a project"
      look="primary"
      send={(typed, api) => api.call('createProject', { org, body: { slug: typed.text('slug').trim() } })}
      onDone={({ slug }) => navigate(`~/projects/${org}/${slug}`)}
    >
      <Field
        label="Name"
        name="slug"
        hint="Lowercase letters, digits and hyphens. It comes with preview, staging and production."
      />
    </FormButton>
  );
}
