import { formatMemory, parseTypedCpu, parseTypedMemory, type Resources } from '@berthage/contracts';
import type { ReactNode } from 'react';
import { Field, type Typed } from '../ui/form';

export function ResourceFields({ of }: { of: Resources | undefined }): ReactNode {
  return (
    <div className="halves">
      <Field label="vCPU" name="cpuMillis" defaultValue={of && of.cpuMillis / 1000} placeholder="2" />
      <Field label="Memory" name="memoryMib" defaultValue={of && formatMemory(of.memoryMib)} placeholder="8 GB" />
    </div>
  );
}

export function resourcesOf(typed: Typed, options = { mayBeZero: false }): Resources {
  return {
    cpuMillis: typed.parsed('cpuMillis', (text) => parseTypedCpu(text, options)),
    memoryMib: Math.ceil(typed.parsed('memoryMib', (text) => parseTypedMemory(text, options))),
  };
}
