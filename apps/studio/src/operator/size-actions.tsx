import { type CatalogueSize, formatMemory, parseTypedMemory } from '@berthage/contracts';
import type { ReactNode } from 'react';
import { editOf } from '../api/preconditions';
import { FormButton } from '../ui/dialog';
import { Check, Field, type Typed } from '../ui/form';
import { ResourceFields, resourcesOf } from './resource-fields';

const MICROS = 1_000_000;

export function NewSize(): ReactNode {
  return (
    <FormButton
      label="Add size"
      title="Add a size"
      look="primary"
      send={(typed, api) => api.call('createSize', { body: { name: typed.text('name').trim(), ...sizeOf(typed) } })}
    >
      <Field label="Name" name="name" placeholder="large-1x" hint="Lowercase letters, digits and hyphens." />
      <SizeFields />
    </FormButton>
  );
}

export function EditSize({ size }: { size: CatalogueSize }): ReactNode {
  return (
    <FormButton
      label="Edit"
      title={`Edit ${size.name}`}
      submit="Save"
      look="quiet"
      send={async (typed, api) => {
        const edit = editOf(size, sizeOf(typed));
        if (edit) await api.call('updateSize', { name: size.name, ...edit });
      }}
    >
      <SizeFields size={size} />
      <p>Running workers keep the old figures until their environment’s next deploy, or its Change size.</p>
    </FormButton>
  );
}

function SizeFields({ size }: { size?: CatalogueSize }): ReactNode {
  const { memoryMib, memoryRequestMib = 0, priceMicrosPerHour = null } = size ?? {};
  return (
    <>
      <Field label="Label" name="label" defaultValue={size?.label} placeholder="Large 1x" />
      <ResourceFields of={size} />
      <div className="halves">
        <Field
          label="Memory request"
          name="memoryRequestMib"
          required={false}
          defaultValue={size && memoryRequestMib !== memoryMib ? formatMemory(memoryRequestMib) : ''}
          hint="Below the ceiling, for a burstable size."
        />
        <Field
          label="Price an hour"
          name="priceMicrosPerHour"
          type="number"
          min={0}
          max={1e6}
          step="any"
          required={false}
          defaultValue={priceMicrosPerHour === null ? '' : priceMicrosPerHour / MICROS}
        />
      </div>
      <Check
        name="offered"
        label="On offer"
        hint="A retired size stays with the environments that are on it."
        defaultChecked={size?.offered ?? true}
      />
      {!size?.default && <Check name="default" label="Make it the installation’s default" />}
    </>
  );
}

function sizeOf(typed: Typed): Omit<CatalogueSize, 'name' | 'default'> & { default: true | undefined } {
  const resources = resourcesOf(typed);
  return {
    label: typed.text('label'),
    ...resources,
    memoryRequestMib: typed.optional('memoryRequestMib')
      ? Math.ceil(typed.parsed('memoryRequestMib', parseTypedMemory))
      : resources.memoryMib,
    priceMicrosPerHour: typed.optional('priceMicrosPerHour')
      ? Math.round(typed.number('priceMicrosPerHour') * MICROS)
      : null,
    offered: typed.has('offered'),
    default: typed.has('default') || undefined,
  };
}
