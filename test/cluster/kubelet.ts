import { until } from '../support/wait';
import { HOST_ADDRESS, REGISTRY } from './guest';

export const NODE_ADDRESS = '10.0.2.15';
export const POD_RANGE = '10.244.0.0/24';
const DNS_ADDRESS = '10.96.0.10';

/** Joins the guest to the control plane as the node `localhost`, by which name the API server reaches its kubelet. */
export async function joinNode(guest, plane) {
  const config = {
    apiVersion: 'kubelet.config.k8s.io/v1beta1',
    kind: 'KubeletConfiguration',
    port: guest.ports.kubelet,
    authentication: { anonymous: { enabled: true }, webhook: { enabled: false } },
    authorization: { mode: 'AlwaysAllow' },
    containerRuntimeEndpoint: 'unix:///run/containerd/containerd.sock',
    cgroupDriver: 'cgroupfs',
    makeIPTablesUtilChains: false,
    clusterDNS: [DNS_ADDRESS],
    clusterDomain: 'cluster.local',
    volumeStatsAggPeriod: '20s',
  };
  await guest.write('/etc/kubelet/config', JSON.stringify(config));
  await guest.write(
    '/etc/kubelet/kubeconfig',
    plane.kubeconfig(plane.adminToken, guest.expose('kubernetes', plane.url)),
  );
  await guest.sh(`systemctl start containerd registry
    # Under emulation, the kubelet would keep most of the processor from its pods.
    systemctl set-property --runtime system.slice CPUWeight=20
    modprobe overlay
    iptables -t nat -A POSTROUTING -o eth0 -j MASQUERADE
    systemd-run -q --unit kubelet kubelet --config /etc/kubelet/config --kubeconfig /etc/kubelet/kubeconfig --housekeeping-interval 1m --node-ip ${NODE_ADDRESS}`);
  await until(async () => /\sReady/.test(await plane.kubectl('get nodes')));
}

/** The smallest worker has a weight of 10. */
export function setCpuWeight(guest, podUid, weight) {
  return guest.sh(`echo ${weight} > /sys/fs/cgroup/kubepods/burstable/pod${podUid}/cpu.weight`);
}

/** Waits for a Deployment, and returns its pod's uid. The pod asks for no CPU, and so needs a weight to get any beside a busy one. */
export async function rollOut(guest, plane, namespace, name) {
  const { metadata } = await until(async () =>
    (await plane.list(`/api/v1/namespaces/${namespace}/pods`)).find(
      ({ metadata, status }) => metadata.name.startsWith(name) && status.phase === 'Running',
    ),
  );
  await setCpuWeight(guest, metadata.uid, 100);
  await plane.kubectl(`rollout status -n ${namespace} deployment/${name} --timeout 15m`);
  return metadata.uid;
}

/** kube-proxy and CoreDNS, so that Services have addresses and names. */
export async function startServices(guest, plane) {
  const labels = { 'k8s-app': 'kube-dns' };
  const metadata = { name: 'coredns', namespace: 'kube-system' };
  const container = {
    name: 'coredns',
    image: `${REGISTRY}/coredns:test`,
    args: ['-conf', '/etc/coredns/Corefile'],
    resources: { requests: { memory: '64Mi' } },
    volumeMounts: [{ name: 'config', mountPath: '/etc/coredns' }],
  };
  const pod = { containers: [container], volumes: [{ name: 'config', configMap: { name: 'coredns' } }] };
  const items = [
    // The API server is on this machine's loopback, which it cannot give as its address.
    {
      apiVersion: 'discovery.k8s.io/v1',
      kind: 'EndpointSlice',
      metadata: { name: 'door', namespace: 'default', labels: { 'kubernetes.io/service-name': 'kubernetes' } },
      addressType: 'IPv4',
      endpoints: [{ addresses: [HOST_ADDRESS] }],
      ports: [{ name: 'https', port: guest.portOf('kubernetes') }],
    },
    { apiVersion: 'v1', kind: 'ConfigMap', metadata, data: { Corefile: '.:53 {\n  kubernetes cluster.local\n}\n' } },
    {
      apiVersion: 'v1',
      kind: 'Service',
      metadata,
      spec: { clusterIP: DNS_ADDRESS, selector: labels, ports: [{ protocol: 'UDP', port: 53 }] },
    },
    {
      apiVersion: 'apps/v1',
      kind: 'Deployment',
      metadata,
      spec: { selector: { matchLabels: labels }, template: { metadata: { labels }, spec: pod } },
    },
  ];
  await plane.kubectl(
    'create clusterrolebinding coredns --clusterrole cluster-admin --serviceaccount kube-system:default',
  );
  await plane.kubectl('create -f -', { apiVersion: 'v1', kind: 'List', items });
  await guest.sh(`modprobe br_netfilter
    systemd-run -q --unit kube-proxy kube-proxy --kubeconfig /etc/kubelet/kubeconfig --cluster-cidr ${POD_RANGE} --conntrack-max-per-core 0 --iptables-sync-period 10m`);
  await rollOut(guest, plane, 'kube-system', 'coredns');
}
