import { until } from '../support/wait';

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
    volumeStatsAggPeriod: '20s',
  };
  await guest.write('/etc/kubelet/config', JSON.stringify(config));
  await guest.write(
    '/etc/kubelet/kubeconfig',
    plane.kubeconfig(plane.adminToken, guest.expose('kubernetes', plane.url)),
  );
  await guest.sh(`systemctl start containerd
    # Under emulation, the kubelet would keep most of the processor from its pods.
    systemctl set-property --runtime system.slice CPUWeight=20
    modprobe overlay
    iptables -P FORWARD ACCEPT
    iptables -t nat -A POSTROUTING -o eth0 -j MASQUERADE
    systemd-run -q --unit kubelet kubelet --config /etc/kubelet/config --kubeconfig /etc/kubelet/kubeconfig --node-ip 10.0.2.15`);
  await until(async () => /\sReady/.test(await plane.kubectl('get nodes')));
}
