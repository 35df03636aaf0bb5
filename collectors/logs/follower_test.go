package logs

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/kvscope/kvscope/collectors/logs/builtin"
	"github.com/kvscope/kvscope/collectors/logs/classify"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/testenv"
)

// node is a folder that stands for a node's root, with a Follower on it.
type node struct {
	*Follower
	t    *testing.T
	root string
	now  time.Time
}

// newNode's Follower finds nothing of the real node's but, with realProc, its processes.
func newNode(t *testing.T, named string, realProc bool) *node {
	n := &node{t: t, root: t.TempDir(), now: epoch}
	options := Options{ProcPath: n.path("proc"), PodsPath: n.path("pods"), ContainersPath: n.path("containers"), DockerPath: n.path("docker")}
	if named != "" {
		options.Path = n.path(named)
	}
	if realProc {
		options.ProcPath = "/proc"
	}
	n.Follower = NewFollower(options)
	t.Cleanup(n.Close)
	return n
}

func (n *node) path(name string) string { return filepath.Join(n.root, name) }

func (n *node) open(name string, flags int) *os.File {
	must(n.t, os.MkdirAll(filepath.Dir(n.path(name)), 0o700))
	file, err := os.OpenFile(n.path(name), os.O_WRONLY|os.O_CREATE|flags, 0o600)
	must(n.t, err)
	n.t.Cleanup(func() { file.Close() })
	return file
}

func (n *node) add(name, text string) { n.write(n.open(name, os.O_APPEND), text) }

func (n *node) write(file *os.File, text string) {
	_, err := file.WriteString(text)
	must(n.t, err)
}

func (n *node) link(name, target string) {
	must(n.t, os.MkdirAll(filepath.Dir(n.path(name)), 0o700))
	must(n.t, os.Symlink(target, n.path(name)))
}

func (n *node) poll() (model.LogBatch, *model.Failure) {
	n.now = n.now.Add(5 * time.Second)
	return n.Poll(n.t.Context(), n.now)
}

// sees polls until all has settled, and checks the events. Those of later starts have its number.
func (n *node) sees(want string) (skipped model.LogSkips) {
	n.t.Helper()
	var got []string
	for range 3 {
		batch, failure := n.poll()
		if failure != nil {
			n.t.Fatal(failure)
		}
		if text := brief(batch); text != "" {
			got = append(got, strings.TrimPrefix(fmt.Sprintf("%d: %s", batch.Start, text), "0: "))
		}
		skipped.BacklogBytes += batch.Skipped.BacklogBytes
		skipped.Truncations += batch.Skipped.Truncations
	}
	if strings.Join(got, "; ") != want {
		n.t.Errorf("got %q, want %q", got, want)
	}
	return skipped
}

func (n *node) fails(reason model.Reason, advice string) {
	n.t.Helper()
	if batch, failure := n.poll(); failure == nil || failure.Reason != reason || !strings.Contains(failure.Detail, advice) || len(batch.Events) > 0 {
		n.t.Errorf("got %+v and %q, want %s with %q", failure, brief(batch), reason, advice)
	}
}

// run starts a process that does nothing but hold its outputs open.
func (n *node) run(stdout, stderr *os.File) *exec.Cmd {
	cmd := exec.CommandContext(n.t.Context(), testenv.Program(n.t, "sleep"), "600")
	cmd.Stdout, cmd.Stderr = stdout, stderr
	must(n.t, cmd.Start())
	n.t.Cleanup(func() { _ = cmd.Wait() })
	n.SetProcess(cmd.Process.Pid, 0)
	return cmd
}

func (n *node) kill(cmd *exec.Cmd) {
	must(n.t, cmd.Process.Kill())
	_ = cmd.Wait()
}

const (
	podUID = "0b7e3c1a-1111-2222-3333-444455556666"
	pod    = "pods/llm_decode-0_" + podUID
)

var containerID = strings.Repeat("ab", 32)

// contain makes a process whose outputs are pipes to a container runtime.
func (n *node) contain(pid int, cgroup string) {
	folder := "proc/" + strconv.Itoa(pid)
	n.add(folder+"/cgroup", "0::"+cgroup+"\n")
	n.link(folder+"/fd/1", "pipe:[1]")
	n.link(folder+"/fd/2", "pipe:[2]")
	n.SetProcess(pid, 0)
}

func cri(text string) string { return prefixed("2026-08-01T12:00:00Z stdout F ", text) }

const (
	portInUse   = listenerDied + "zmq.error.ZMQError: Address already in use\n"
	noConnector = "no KVConnector found\n"
)

func TestFollowsThroughRotationAndTruncation(t *testing.T) {
	n := newNode(t, "out.log", false)
	n.add("out.log", expired("before"))
	n.sees("old lease_expired×1")

	split := readLate("before")
	n.add("out.log", split[:90])
	n.sees("")
	n.add("out.log", split[90:])
	n.sees("read_after_expiry×1")

	writer := n.open("out.log", os.O_APPEND)
	must(t, os.Rename(n.path("out.log"), n.path("out.log.1")))
	n.write(writer, expired("renamed"))
	n.sees("lease_expired×1")
	n.add("out.log", expired("new file"))
	n.sees("lease_expired×1")
	n.write(writer, expired("not yet reopened"))
	n.sees("lease_expired×1")

	for i, text := range []string{expired("short"), expired("longer than") + strings.Repeat("it was before\n", 50)} {
		must(t, os.Truncate(n.path("out.log"), 0))
		n.add("out.log", text)
		if skipped := n.sees("lease_expired×1"); skipped.Truncations != 1 {
			t.Errorf("truncation %d: skipped %+v", i, skipped)
		}
	}

	n.now = n.now.Add(replacedPatience)
	n.sees("")
	if len(n.tails) != 1 {
		t.Errorf("%d files are still open", len(n.tails))
	}
	must(t, os.Remove(n.path("out.log")))
	n.fails(model.ReasonNotFound, "removed")
}

func TestTruncationUnderAWriterThatDoesNotAppend(t *testing.T) {
	n := newNode(t, "out.log", false)
	writer := n.open("out.log", 0)
	n.write(writer, noConnector)
	n.sees("old connector_missing×1")
	must(t, os.Truncate(n.path("out.log"), 0))
	n.write(writer, expired("r"))
	n.sees("lease_expired×1")
}

func TestFileThatAppearsLaterIsNew(t *testing.T) {
	n := newNode(t, "out.log", false)
	n.fails(model.ReasonNotFound, "check log=")
	n.add("out.log", portInUse)
	n.sees("side_channel_port_in_use×1")
}

func TestOldTextIsReadAtBothEnds(t *testing.T) {
	n := newNode(t, "out.log", false)
	n.limits.old = 1000
	filler := strings.Repeat("filler\n", 500)
	text := noConnector + logged(1, "INFO", "non-default args: {}") + portInUse + filler + readLate("middle") + filler + expired("last")
	n.add("out.log", text)
	if skipped := n.sees("old side_channel_port_in_use×1, old lease_expired×1"); skipped.BacklogBytes != int64(len(text)-2000) {
		t.Errorf("skipped %+v of %d bytes", skipped, len(text))
	}
}

func TestBacklogIsJumpedOverAndCounted(t *testing.T) {
	n := newNode(t, "out.log", false)
	n.limits.read, n.limits.backlog = 1000, 2000
	n.add("out.log", "")
	n.sees("")
	filler := strings.Repeat("filler\n", 500)
	text := noConnector + filler + readLate("middle") + filler + expired("last")
	n.add("out.log", text)
	if skipped := n.sees("connector_missing×1; lease_expired×1"); skipped.BacklogBytes != int64(len(text)-1500) {
		t.Errorf("skipped %+v of %d bytes", skipped, len(text))
	}
}

func TestBacklogIsJumpedOverEvenIfThePollRunsOutOfTime(t *testing.T) {
	n := newNode(t, "out.log", false)
	n.limits.read, n.limits.backlog = 1000, 2000
	n.add("out.log", "")
	n.sees("")
	text := noConnector + strings.Repeat("filler\n", 1000) + expired("last")
	n.add("out.log", text)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if batch, _ := n.Poll(ctx, n.now); batch.Skipped.BacklogBytes != int64(len(text)-500) {
		t.Errorf("skipped %+v of %d bytes", batch.Skipped, len(text))
	}
	n.sees("lease_expired×1")
}

func TestCancelledPollLosesNothing(t *testing.T) {
	n := newNode(t, "out.log", false)
	n.add("out.log", noConnector)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, failure := n.Poll(ctx, n.now); failure == nil || failure.Reason != model.ReasonTimeout {
		t.Errorf("got %v", failure)
	}
	n.sees("old connector_missing×1")
}

func TestLinksAndPipesAtTheNamedPath(t *testing.T) {
	n := newNode(t, "latest", false)
	n.add("engine/out.log", noConnector)
	n.add("engine/next.log", expired("r"))
	n.add("secret", portInUse)
	n.link("latest", n.path("engine/out.log"))
	n.sees("old connector_missing×1")

	replace := func(create func()) {
		must(t, os.Remove(n.path("engine/out.log")))
		create()
	}
	replace(func() { n.link("engine/out.log", "../secret") })
	n.fails(model.ReasonDenied, "link out of its folder")
	replace(func() { must(t, unix.Mkfifo(n.path("engine/out.log"), 0o600)) })
	n.fails(model.ReasonNoLog, "reads no pipe")
	replace(func() { n.link("engine/out.log", "next.log") })
	n.sees("lease_expired×1")
}

func TestOfNestedPodsTheOutermostThatTheNodeKnowsIsFollowed(t *testing.T) {
	const otherUID = "11111111-1111-1111-1111-111111111111"
	own, other := "/kubepods/pod"+podUID+"/"+containerID, "/kubepods/pod"+otherUID+"/"+strings.Repeat("2", 64)
	t.Run("the node is itself a pod", func(t *testing.T) {
		n := newNode(t, "", false)
		n.add(pod+"/vllm/0.log", cri(expired("r")))
		n.contain(7, other+own)
		n.sees("old lease_expired×1")
	})
	t.Run("the engine names a neighbour inside its own cgroup", func(t *testing.T) {
		n := newNode(t, "", false)
		n.add(pod+"/vllm/0.log", cri(expired("r")))
		n.add("pods/llm_neighbour_"+otherUID+"/vllm/0.log", cri(noConnector))
		n.contain(7, own+other)
		n.sees("old lease_expired×1")
	})
}

func TestPodThroughRotationAndCrash(t *testing.T) {
	n := newNode(t, "", false)
	n.add(pod+"/sidecar/0.log", cri(noConnector))
	n.add(pod+"/vllm/2.log", cri(portInUse))
	n.add(pod+"/vllm/3.log", cri(expired("before")))
	n.link("containers/decode-0_llm_vllm-"+containerID+".log", "/var/log/"+pod+"/vllm/3.log")
	cgroup := "/kubepods.slice/kubepods-pod" + strings.ReplaceAll(podUID, "-", "_") + ".slice/cri-containerd-" + containerID + ".scope"
	n.contain(7, cgroup)
	n.sees("old lease_expired×1")

	split := expired("split")
	n.add(pod+"/vllm/3.log", "2026-08-01T12:00:00Z stdout P "+split[:70]+"\n")
	must(t, os.Rename(n.path(pod+"/vllm/3.log"), n.path(pod+"/vllm/3.log.20260801-120000")))
	n.add(pod+"/vllm/3.log", cri(split[70:]))
	n.sees("lease_expired×1")

	n.add(pod+"/vllm/3.log", cri(listenerDied))
	n.add(pod+"/vllm/4.log", cri(portInUse))
	must(t, os.RemoveAll(n.path("proc/7")))
	n.SetProcess(0, 0)
	n.sees("side_channel_listener_died×1; 1: side_channel_port_in_use×1")

	n.contain(8, cgroup)
	n.add(pod+"/vllm/4.log", cri(noConnector))
	n.sees("1: connector_missing×1")

	n.add(pod+"/vllm/5.log", cri(noConnector))
	n.contain(9, cgroup)
	n.sees("2: connector_missing×1")
}

func TestChoosingAPodsContainer(t *testing.T) {
	n := newNode(t, "", false)
	n.fails(model.ReasonNoLog, "pass pid=")
	n.contain(7, "/kubepods/burstable/pod"+podUID+"/"+containerID)
	n.fails(model.ReasonNotFound, "mount the node's /var/log/pods")
	n.add(pod+"/sidecar/0.log", cri(noConnector))
	n.add(pod+"/vllm/0.log", cri(expired("r")))
	n.fails(model.ReasonNotFound, "has the containers sidecar, vllm")
	n.add("proc/7/mountinfo", "1 2 8:1 /var/lib/kubelet/pods/"+podUID+"/containers/vllm/0a1b2c3d /dev/termination-log rw\n")
	n.sees("old lease_expired×1")

	for _, named := range []string{pod, pod + "/vllm"} {
		n := newNode(t, named, false)
		n.add(pod+"/vllm/9.log", cri(noConnector))
		n.add(pod+"/vllm/10.log", cri(expired("r")))
		n.sees("old lease_expired×1")
	}
}

var dockerLog = "docker/" + containerID + "/" + containerID + "-json.log"

func dockerRecord(text string, age time.Duration) string {
	return fmt.Sprintf(`{"log":%q,"stream":"stdout","time":%q}`+"\n", text, time.Now().Add(-age).Format(time.RFC3339Nano))
}

// newDockerNode has a process that is a minute old, and an older kvscope.
func newDockerNode(t *testing.T) *node {
	n := newNode(t, "", false)
	n.contain(7, "/system.slice/docker-"+containerID+".scope")
	n.options.Since = time.Now().Add(-time.Hour)
	n.add("proc/uptime", "1060.00 1.00\n")
	n.add("proc/7/stat", "7 (vllm) S"+strings.Repeat(" 0", 18)+" 100000"+strings.Repeat(" 0", 30)+"\n")
	return n
}

func TestDockerLogOutlastsRestarts(t *testing.T) {
	n := newDockerNode(t)
	n.fails(model.ReasonNotFound, "json-file")
	n.add(dockerLog, dockerRecord(noConnector, 30*time.Minute)+dockerRecord(expired("r"), 0))
	n.sees("lease_expired×1")
}

func TestLinesAreReadAfterTheClockIsSetBack(t *testing.T) {
	n := newDockerNode(t)
	n.add(dockerLog, dockerRecord(noConnector, 30*time.Minute))
	n.sees("")
	n.add(dockerLog, dockerRecord(expired("r"), 3*time.Hour))
	n.sees("lease_expired×1")
}

func TestEarlierRunIsNoNewsAfterTheClockIsSetBack(t *testing.T) {
	const back = 3 * time.Hour
	earlierRun := dockerRecord(noConnector, 10*time.Minute)
	for name, test := range map[string]struct {
		text string
		// written is how long ago the file was last written, by the clock as it stood before.
		written time.Duration
		want    string
	}{
		"nothing is written since": {earlierRun, 0, ""},
		"the new run has written":  {earlierRun + dockerRecord(expired("r"), back+time.Second), back + time.Second, "old lease_expired×1"},
	} {
		t.Run(name, func(t *testing.T) {
			n := newDockerNode(t)
			n.add(dockerLog, test.text)
			must(t, os.Chtimes(n.path(dockerLog), time.Time{}, time.Now().Add(-test.written)))
			n.options.Now = func() time.Time { return testenv.ClockSet(time.Now(), -back) }
			n.sees(test.want)
		})
	}
}

func TestTranscriptKeepsToTheReadersTimeAfterTheClockIsSet(t *testing.T) {
	n := newDockerNode(t)
	n.classifier = classify.New(builtin.Rules(), true)
	n.add(dockerLog, "")
	n.sees("")
	n.options.Now = func() time.Time { return testenv.ClockSet(time.Now(), 3*time.Hour) }
	n.add(dockerLog, dockerRecord(expired("r"), -3*time.Hour))
	batch, _ := n.poll()
	stamp, _, _ := strings.Cut(string(batch.Transcript), " ")
	if at, err := time.Parse(time.RFC3339Nano, stamp); err != nil || !at.Equal(n.now) {
		t.Errorf("got %q, want a line at %s", batch.Transcript, n.now)
	}
}

func TestAnotherProcessWithTheSamePIDIsARestart(t *testing.T) {
	n := newNode(t, "out", false)
	n.add("out", "")
	for start, want := range []string{"lease_expired×1", "1: lease_expired×1"} {
		n.SetProcess(0, 0)
		n.SetProcess(7, uint64(start))
		n.sees("")
		n.add("out", expired("r"))
		n.sees(want)
	}
	n.SetProcess(7, 2)
	n.sees("")
	n.add("out", expired("r"))
	n.sees("2: lease_expired×1")
}

func TestRealProcessThroughRestart(t *testing.T) {
	n := newNode(t, "", true)
	n.options.Since = time.Now().Add(time.Hour)
	stdout, stderr := n.open("out", 0), n.open("err", 0)
	first := n.run(stdout, stderr)
	n.write(stdout, expired("r"))
	n.write(stderr, listenerDied+"KeyError: 1\n")
	n.sees("old side_channel_listener_died×1, old lease_expired×1")

	must(t, os.Remove(n.path("out")))
	n.write(stdout, strings.TrimSpace(readLate("r")))
	n.kill(first)
	n.SetProcess(0, 0)
	n.sees("read_after_expiry×1")

	n.options.Since = time.Now().Add(-time.Hour)
	both := n.open("both", 0)
	n.run(both, both)
	n.write(both, portInUse)
	n.sees("1: side_channel_port_in_use×1")
}

func TestProcessMovesBothOutputsToANewFile(t *testing.T) {
	n := newNode(t, "", true)
	n.options.Since = time.Now().Add(time.Hour)
	out := n.open("out", os.O_APPEND)
	cmd := exec.CommandContext(t.Context(), testenv.Program(t, "sh"), "-c", `read x; exec >>"$0" 2>&1; printf %s "$1"; read x`, n.path("next"), expired("r"))
	cmd.Stdout, cmd.Stderr = out, out
	orders, err := cmd.StdinPipe()
	must(t, err)
	must(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	n.SetProcess(cmd.Process.Pid, 0)
	n.sees("")

	_, err = orders.Write([]byte("\n"))
	must(t, err)
	testenv.Eventually(t, "a line in the new file", func() bool {
		text, _ := os.ReadFile(n.path("next"))
		return string(text) == expired("r")
	})
	n.sees("lease_expired×1")
}

func TestEarlierRunInTheSameFileIsNotThisOnes(t *testing.T) {
	n := newNode(t, "", true)
	n.options.Since = time.Now().Add(-time.Hour)
	n.add("out", portInUse)
	must(t, os.Chtimes(n.path("out"), n.options.Since, n.options.Since))
	out := n.open("out", os.O_APPEND)
	n.run(out, out)
	n.sees("")
	n.write(out, noConnector)
	n.sees("connector_missing×1")
}

func TestPipeIsLeftAloneButItsTeeIsFollowed(t *testing.T) {
	n := newNode(t, "", true)
	n.options.Since = time.Now().Add(-time.Hour)
	reader, writer, err := os.Pipe()
	must(t, err)
	defer reader.Close()
	defer writer.Close()
	n.run(writer, writer)
	n.write(writer, noConnector)
	if batch, failure := n.poll(); failure == nil || len(batch.Events) > 0 {
		t.Fatalf("a pipe gave %+v, %v", batch, failure)
	}

	tee := exec.CommandContext(t.Context(), testenv.Program(t, "tee"), n.path("out"))
	tee.Stdin = reader
	output, err := tee.StdoutPipe()
	must(t, err)
	must(t, tee.Start())
	t.Cleanup(func() { _ = tee.Wait() })
	_, err = io.ReadFull(output, make([]byte, len(noConnector)))
	must(t, err)
	testenv.Eventually(t, "tee to write", func() bool { text, _ := os.ReadFile(n.path("out")); return len(text) > 0 })
	n.sees("connector_missing×1")
}

func TestFileThatTheProcessCannotWriteIsNotItsOutput(t *testing.T) {
	n := newNode(t, "", true)
	n.add("secret", noConnector)
	secret, err := os.Open(n.path("secret"))
	must(t, err)
	defer secret.Close()
	n.run(secret, secret)
	if batch, failure := n.poll(); failure == nil || len(batch.Events) > 0 {
		t.Errorf("got %+v, %v", batch, failure)
	}
}
