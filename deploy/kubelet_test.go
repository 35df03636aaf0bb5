package deploy

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/kvscope/kvscope/internal/testenv"
)

const containerdConfig = `
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "localhost/stand-in:test"
  # Root may lack CAP_SYS_RESOURCE on a test machine.
  restrict_oom_score_adj = true
  # Loading a profile would change the machine.
  disable_apparmor = true
  cni = {bin_dir = "/usr/lib/cni", conf_dir = %q}
`

const podNetwork = `{"cniVersion": "1.0.0", "name": "pods", "plugins": [
  {"type": "bridge", "isDefaultGateway": true, "ipam": {"type": "host-local", "subnet": "10.244.0.0/24"}}]}`

const kubeletConfig = `
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
cgroupDriver: cgroupfs
failCgroupV1: false
failSwapOn: false
# These leave the machine as it is.
protectKernelDefaults: true
makeIPTablesUtilChains: false
oomScoreAdj: 0
enforceNodeAllocatable: []
volumePluginDir: /run/volume-plugins
resolvConf: ""
# An image that is collected cannot be pulled again.
evictionHard: {memory.available: 10Mi}
imageGCHighThresholdPercent: 100
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
`

// startNode starts a whole Kubernetes with the images in a folder. It must run under node/enter.sh.
func startNode(t *testing.T, images string) cluster {
	c := startAPIServer(t)
	kubeconfig := "--kubeconfig=" + c.path("kubeconfig")
	c.start("kube-controller-manager", kubeconfig, "--leader-elect=false", "--secure-port=0", "--flex-volume-plugin-dir=/run/volume-plugins",
		"--service-account-private-key-file="+c.path("accounts.key"), "--root-ca-file="+c.path("pki/apiserver.crt"))
	c.start("kube-scheduler", kubeconfig, "--leader-elect=false", "--secure-port=0")

	networks := filepath.Dir(c.write("cni/pods.conflist", podNetwork))
	c.start("containerd", "--config="+c.write("containerd.toml", fmt.Sprintf(containerdConfig, networks)))
	testenv.Eventually(t, "containerd", func() bool {
		_, err := try(t, "", "ctr", "version")
		return err == nil
	})
	for _, image := range []string{"kvscope", "stand-in"} {
		run(t, "ctr", "--namespace=k8s.io", "images", "import", filepath.Join(images, image+".tar"))
	}

	c.start("kubelet", kubeconfig, "--node-ip="+nodeAddress, "--config="+c.write("kubelet.yaml", kubeletConfig))
	c.await("wait", "--for=condition=Ready", "node/node-1")
	return c
}
