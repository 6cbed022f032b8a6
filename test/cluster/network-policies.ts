// No network plugin that enforces policies comes from Debian or conda-forge, so this one stands in for Calico or Cilium.
import { setTimeout as pause } from 'node:timers/promises';
import { POD_RANGE } from './kubelet';

const matches = ({ matchLabels = {}, matchExpressions }, { metadata: { labels = {} } }) => {
  if (matchExpressions) throw new Error('The stand-in knows no matchExpressions.');
  return Object.entries(matchLabels).every(([name, value]) => labels[name] === value);
};

/** A peer's addresses, each with the ranges that are left out of it. */
function blocksOf({ ipBlock, namespaceSelector, podSelector = {} }, policy, { pods, namespaces }) {
  if (ipBlock) return [ipBlock];
  const names = namespaceSelector
    ? namespaces.filter((namespace) => matches(namespaceSelector, namespace)).map(({ metadata }) => metadata.name)
    : [policy.metadata.namespace];
  return pods
    .filter((pod) => names.includes(pod.metadata.namespace) && matches(podSelector, pod))
    .map(({ status }) => ({ cidr: status.podIP }));
}

/** For iptables-restore. They are in the mangle table, which kube-proxy leaves alone, and which sees a Service's real address. */
function rulesFor(cluster) {
  const [chains, ingress, egress] = [[], [], []];
  for (const pod of cluster.pods) {
    const { podIP } = pod.status;
    const policies = cluster.policies.filter(
      ({ metadata, spec }) => metadata.namespace === pod.metadata.namespace && matches(spec.podSelector, pod),
    );
    if (policies.some(({ spec }) => spec.ingress)) throw new Error('The stand-in knows no ingress rules.');
    if (policies.some(({ spec }) => spec.policyTypes.includes('Ingress'))) ingress.push(`-A PODS -d ${podIP} -j DROP`);

    const limiting = policies.filter(({ spec }) => spec.policyTypes.includes('Egress'));
    for (const policy of limiting)
      for (const { to = [{ ipBlock: { cidr: '0.0.0.0/0' } }], ports = [{}] } of policy.spec.egress ?? [])
        for (const { cidr, except = [] } of to.flatMap((peer) => blocksOf(peer, policy, cluster))) {
          const chain = `PEER-${chains.length}`;
          chains.push(`:${chain} - [0:0]`);
          egress.push(
            `-A PODS -s ${podIP} -d ${cidr} -j ${chain}`,
            ...except.map((range) => `-A ${chain} -d ${range} -j RETURN`),
            ...ports.map(
              ({ protocol, port }) => `-A ${chain} ${port ? `-p ${protocol} --dport ${port}` : ''} -j ACCEPT`,
            ),
          );
        }
    egress.push(`-A PODS -s ${podIP} -j ${limiting.length > 0 ? 'DROP' : 'ACCEPT'}`);
  }
  return [
    '*mangle',
    ':PODS - [0:0]',
    ...chains,
    '-A PODS -m conntrack --ctstate ESTABLISHED,RELATED -j ACCEPT',
    ...ingress,
    ...egress,
    // A pod that is not known yet reaches nothing, and its connections go through once it is.
    `-A PODS -s ${POD_RANGE} -j DROP`,
    'COMMIT',
  ].join('\n');
}

/** Keeps the guest's firewall in step with the cluster's NetworkPolicies. Returns the function that ends this. */
export async function enforcePolicies(guest, plane) {
  let [applied, isOn] = ['', true];
  const sync = async () => {
    const [pods, namespaces, policies] = await Promise.all(
      ['/api/v1/pods', '/api/v1/namespaces', '/apis/networking.k8s.io/v1/networkpolicies'].map((path) =>
        plane.list(path),
      ),
    );
    const rules = rulesFor({ pods: pods.filter(({ status }) => status.podIP), namespaces, policies });
    if (rules !== applied) await guest.sh(`iptables-restore --noflush <<END\n${rules}\nEND`);
    applied = rules;
  };
  await sync();
  await guest.sh('iptables -t mangle -A FORWARD -j PODS');
  const syncing = (async () => {
    for (; isOn; await pause(1000)) await sync();
  })();
  return async () => {
    isOn = false;
    await syncing;
    await guest.sh('iptables -t mangle -F FORWARD');
  };
}
