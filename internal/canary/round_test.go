package canary

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/testenv"
	"github.com/kvscope/kvscope/internal/testenv/nixltest"
	"github.com/kvscope/kvscope/nixlprobe"
)

// ample only ends a test that would hang.
const ample = 3 * time.Minute

var self = Target{model.ProbeNIXL, Self}

func TestMain(m *testing.M) {
	if os.Args[0] != "worker" {
		os.Setenv("GORACE", "atexit_sleep_ms=0")
		m.Run()
	} else if err := Work(); err != nil {
		panic(err)
	}
}

func prober(library string) *Prober {
	return &Prober{
		Setup: Setup{Command: []string{"worker"}, Library: library, Memory: nixlprobe.Host},
		Plan:  Plan{Sizes: []int64{4096}, Descriptors: []int64{4}, Repeats: 1, NotificationWait: ample},
		Token: Token("the token of these tests"), Timeout: ample,
	}
}

// expect checks the outcome, and that the report has the parts.
func expect(t *testing.T, r model.ProbeResult, outcome model.ProbeOutcome, parts ...string) {
	t.Helper()
	text := strings.Join(strings.Fields(Text(r)), " ")
	if r.Outcome != outcome {
		t.Errorf("got %s, want %s:\n%s", r.Outcome, outcome, Text(r))
	}
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing in:\n%s", part, Text(r))
		}
	}
}

// untilItHangs returns a context whose time runs out once the library hangs.
func untilItHangs(t *testing.T, library *testenv.StandIn) context.Context {
	ctx, cancel := context.WithCancelCause(t.Context())
	go func() {
		for ctx.Err() == nil && len(library.Calls("hang")) == 0 {
			time.Sleep(10 * time.Millisecond)
		}
		cancel(errors.New("time ran out"))
	}()
	return ctx
}

func childrenEnd(t *testing.T, library *testenv.StandIn) {
	t.Helper()
	for _, call := range library.Calls("register ") {
		pid, _ := strconv.Atoi(strings.Fields(call)[1])
		testenv.Eventually(t, "a child to end", func() bool { return errors.Is(syscall.Kill(pid, 0), syscall.ESRCH) })
	}
}

func TestAHealthyRoundIsOK(t *testing.T) {
	t.Parallel()
	p := prober(nixltest.Sound(t))
	p.Plan.Sizes, p.Plan.Descriptors, p.Plan.Repeats = []int64{3<<20 + 1, 5, 5}, []int64{1, 7}, 2
	r := p.Run(t.Context(), self)
	expect(t, r, model.ProbeOK, "Handshake", "Every byte")
	var got []string
	for _, transfer := range r.Transfers {
		got = append(got, fmt.Sprint(transfer.Operation, " ", transfer.Bytes, transfer.Descriptors))
		if transfer.Transport == "" || transfer.Protocol == "" || transfer.BytesPerSecond <= 0 {
			t.Errorf("%+v is incomplete", transfer)
		}
	}
	if want := "[read 5 1 write 5 1 read 3145729 1 write 3145729 1 read 3145729 7 write 3145729 7]"; fmt.Sprint(got) != want {
		t.Errorf("moved %v, want %v", got, want)
	}
}

func TestEachFaultGivesAClearResult(t *testing.T) {
	t.Parallel()
	sound := nixltest.Sound(t)
	const inThirdDescriptor = 3*gap + 2*1024 + 9
	for _, test := range []struct {
		fault   string
		value   any
		outcome model.ProbeOutcome
		says    []string
	}{
		{"stub", true, model.ProbeNoLibrary, []string{"NOT TESTED", "stub"}},
		{"hang_at_start", true, model.ProbeHung, []string{"In starting the initiator: time ran out"}},
		{"hang_in_post", true, model.ProbeHung, []string{"In the handshake"}},
		{"never_end", true, model.ProbeHung, []string{"In the handshake"}},
		{"abort_in_post", true, model.ProbeCrashed, []string{"In the handshake: it ended with SIGABRT", "| Check failed: the fault is wanted Next:"}},
		{"abort_in_notifications", true, model.ProbeCrashed, []string{"at the responder: it ended with SIGABRT"}},
		{"cut_metadata", true, model.ProbeConnectFailed, []string{"load_remote_md returned -2"}},
		{"fail_write", true, model.ProbeTransferError, []string{"read 4 KiB 4", "In a write of 4 KiB in 4 descriptors: nixl_capi_post_xfer_req", "| postXferReq"}},
		{"flip_read", inThirdDescriptor, model.ProbeCorrupt, []string{"In a read of 4 KiB in 4 descriptors: byte 9 of descriptor 2", "in all: 1."}},
		{"flip_write", inThirdDescriptor, model.ProbeCorrupt, []string{"In a write", "at the responder: byte 9 of descriptor 2"}},
		{"flip_write", gap + 1024, model.ProbeOK, nil}, // between descriptors, so it must not travel
		{"flip_read", gap + 1024, model.ProbeCorrupt, []string{"a byte outside the transfer"}},
		{"move_nothing", true, model.ProbeNotificationLost, []string{"none arrived"}},
		{"lose_notification", true, model.ProbeNotificationLost, []string{"none arrived"}},
		{"cut_notification", true, model.ProbeNotificationLost, []string{"was sent, and"}},
	} {
		t.Run(test.fault, func(t *testing.T) {
			t.Parallel()
			library := nixltest.InFrontOf(t, sound)
			library.Write(testenv.State{test.fault: test.value})
			p := prober(library.Path)
			if len(test.says) > 0 && test.says[0] == "none arrived" {
				p.Plan.NotificationWait = time.Millisecond
			}
			expect(t, p.Run(untilItHangs(t, library), self), test.outcome, test.says...)
			childrenEnd(t, library)
		})
	}
}

func TestTidyingUpDoesNotOutlastTheDeadline(t *testing.T) {
	t.Parallel()
	for outcome, faults := range map[model.ProbeOutcome]testenv.State{
		model.ProbeOK:   {"hang_at_end": true},
		model.ProbeHung: {"hang_at_end": true, "hang_in_post": true},
	} {
		library := nixltest.NIXL(t)
		library.Write(faults)
		p := prober(library.Path)
		p.Setup.exitWait = 24 * time.Hour
		ctx, result := untilItHangs(t, library), make(chan model.ProbeResult, 1)
		go func() { result <- p.Run(ctx, self) }()
		testenv.Eventually(t, "the round to end", func() bool { return len(result) > 0 })
		expect(t, <-result, outcome)
		childrenEnd(t, library)
	}
}

func TestAMissingLibraryIsNamed(t *testing.T) {
	t.Parallel()
	expect(t, prober(t.TempDir()+"/absent.so").Run(t.Context(), self), model.ProbeNoLibrary, "NOT TESTED", "--library")
}

func TestTheManualHasEveryOutcome(t *testing.T) {
	manual := string(must(os.ReadFile(testenv.Root() + "/docs/probe.md")))
	for _, f := range model.ProbeFailures {
		if !strings.Contains(manual, "`"+string(f.Outcome)+"`") {
			t.Errorf("%s is missing", f.Outcome)
		}
	}
}

func TestAResponderKilledInATransferIsReportedAsCrashed(t *testing.T) {
	t.Parallel()
	library := nixltest.NIXL(t)
	library.Write(testenv.State{"hang_in_post": true})
	hung, result := untilItHangs(t, library), make(chan model.ProbeResult)
	go func() { result <- prober(library.Path).Run(t.Context(), self) }()
	<-hung.Done()
	responder, _ := strconv.Atoi(strings.Fields(library.Calls("register ")[1])[1])
	if err := syscall.Kill(responder, syscall.SIGKILL); err != nil {
		t.Error(err)
	}
	testenv.Eventually(t, "it to die", func() bool { return syscall.Kill(responder, 0) != nil })
	library.Write(nil)
	expect(t, <-result, model.ProbeCrashed, "at the responder: it ended with signal: killed")
}

func TestChildGetsSettingsAndNoSecrets(t *testing.T) {
	library := nixltest.NIXL(t)
	library.Write(testenv.State{"show_environment": true})
	for _, name := range []string{TokenVariable, "HF_TOKEN", "NIXL_ETCD_NAMESPACE", "NIXL_TELEMETRY_DIR", "UCX_LOG_FILE"} {
		t.Setenv(name, t.TempDir()+"/withheld")
	}
	t.Setenv("UCX_TLS", "bogus")
	expect(t, prober(library.Path).Run(t.Context(), self), model.ProbeStartFailed, "no usable transports")

	t.Setenv("UCX_TLS", "tcp")
	expect(t, prober(library.Path).Run(t.Context(), self), model.ProbeOK, "tcp/lo")
	if seen := strings.Join(library.Calls("environment"), "\n"); strings.Contains(seen, "withheld") || !strings.Contains(seen, "UCX_TLS=tcp") {
		t.Errorf("the child had:\n%s", seen)
	}
}

func TestGPUMemory(t *testing.T) {
	libraries := t.TempDir()
	t.Setenv("LD_LIBRARY_PATH", libraries)
	nixltest.CUDA(t, libraries)
	p := prober(nixltest.StandIn(t).Path)
	p.Setup.Memory, p.Setup.GPU = nixlprobe.GPU, 1
	r := p.Run(t.Context(), self)
	expect(t, r, model.ProbeOK, "gpu memory", "WARNING GPU memory arrives intact, but over TCP")
	if findings := Findings(r); len(findings) != 1 || findings[0].Cause != catalogue.TCPFallback {
		t.Errorf("got %+v", findings)
	}
	p.Setup.GPU = 2
	expect(t, p.Run(t.Context(), self), model.ProbeNoGPU, "NOT TESTED", "CUDA_ERROR_INVALID_DEVICE")
}
