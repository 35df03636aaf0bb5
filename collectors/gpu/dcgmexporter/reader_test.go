package dcgmexporter

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/testenv"
)

func readFrom(t *testing.T, r *Reader, handler http.HandlerFunc) ([]model.GPU, *model.Failure) {
	server := httptest.NewServer(handler)
	defer server.Close()
	return r.Read(t.Context(), Target{URL: &url.URL{Scheme: "http", Host: server.Listener.Addr().String()}})
}

func serving(page string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, page) }
}

func read(t *testing.T, r *Reader, page string) []model.GPU {
	t.Helper()
	gpus, failure := readFrom(t, r, serving(page))
	if failure != nil {
		t.Fatal(failure)
	}
	return gpus
}

func TestPage(t *testing.T) {
	const page = `# TYPE DCGM_FI_DEV_NVLINK_BANDWIDTH_TOTAL counter
DCGM_FI_DEV_NVLINK_BANDWIDTH_TOTAL{UUID="a",pci_bus_id="00000000:1B:00.0",modelName="H100",namespace="llm",pod="d",container="vllm"} 2000
# TYPE DCGM_FI_DEV_NVLINK_BANDWIDTH_TOTAL gauge
DCGM_FI_PROF_PCIE_TX_BYTES{UUID="a"} 3e9
DCGM_FI_PROF_PCIE_RX_BYTES{UUID="a"} 9223372036854775794
DCGM_FI_DEV_PCIE_REPLAY_COUNTER{UUID="a"} 2147483634
DCGM_FI_DEV_NVLINK_THROUGHPUT_TOTAL{UUID="b",GPU_I_ID="1",pod_namespace="llm",pod_name="p",container_name="c"} 3
DCGM_FI_DEV_NVLINK_TX_THROUGHPUT_TOTAL{UUID="b"} 1
DCGM_FI_DEV_NVLINK_RX_BANDWIDTH_TOTAL{UUID="b"} 2
DCGM_FI_DEV_PCIE_REPLAY_TOTAL{UUID="b",GPU_I_ID="1"} 7
DCGM_FI_DEV_PCIE_REPLAY_TOTAL{UUID="b",GPU_I_ID="2"} 7
DCGM_FI_DEV_NVLINK_CRC_FLIT_ERROR_COUNT_TOTAL{UUID="b"} 4
DCGM_FI_DEV_NVLINK_CRC_DATA_ERROR_TOTAL{UUID="b"} 1
DCGM_FI_PROF_PCIE_TX_BYTES{UUID="b"} NaN
DCGM_FI_DEV_NVLINK_TX_THROUGHPUT_TOTAL{nvlink="0",gpu_uuid="b"} 99`
	want := []model.GPU{{
		UUID: "a", Name: "H100", PCIAddress: "0000:1b:00.0", Source: model.SourceDCGMExporter, XIDs: map[int]uint64{},
		Containers: []model.ContainerName{{Namespace: "llm", Pod: "d", Container: "vllm"}},
		NVLink:     model.Traffic{CombinedRate: new(2.048e9)}, PCIe: model.Traffic{TransmitRate: new(3e9)},
	}, {
		UUID: "b", MIG: true, Source: model.SourceDCGMExporter, XIDs: map[int]uint64{},
		Containers:  []model.ContainerName{{Namespace: "llm", Pod: "p", Container: "c"}},
		NVLink:      model.Traffic{TransmitRate: new(1.024e6), ReceiveRate: new(2.048e6)},
		PCIeReplays: new(uint64(7)), NVLinkErrors: map[model.NVLinkError]uint64{model.NVLinkCRC: 5},
	}}
	for _, text := range []string{page, strings.ReplaceAll(page, "\n", "\r\n")} {
		if diff := cmp.Diff(want, read(t, NewReader(), text)); diff != "" {
			t.Errorf("(-want +got):\n%s", diff)
		}
	}
}

func TestRealPages(t *testing.T) {
	for file, want := range map[string]int{"datadog-t4.prom": 3, "readme-sentinel.prom": 1} {
		page, err := os.ReadFile(testenv.Shared(t, "fixtures/dcgm-exporter/"+file))
		if err != nil {
			t.Fatal(err)
		}
		gpus := read(t, NewReader(), string(page))
		if len(gpus) != want {
			t.Errorf("%s has %d GPUs, want %d", file, len(gpus), want)
		}
		for _, gpu := range gpus {
			if gpu.NVLink.TransmitBytes != nil || gpu.NVLink.TransmitRate != nil || gpu.PCIe != (model.Traffic{}) {
				t.Errorf("%s has no counter, no direction and no PCIe traffic of a GPU, but gave %+v", file, gpu)
			}
		}
	}
}

func TestXIDsAreCountedWhenTheLastCodeChanges(t *testing.T) {
	r := NewReader()
	var gpus []model.GPU
	for _, code := range []string{"79", "79", "74", "74", "", "74", "31", "0", "74"} {
		page := `DCGM_FI_DEV_GPU_TEMP{UUID="a"} 40`
		if code != "" {
			page += "\n" + `DCGM_FI_DEV_XID_ERRORS{UUID="a",err_code="` + code + `"} ` + code
		}
		gpus = read(t, r, page)
	}
	if diff := cmp.Diff(map[int]uint64{74: 2, 31: 1}, gpus[0].XIDs); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestFailures(t *testing.T) {
	for _, test := range []struct {
		handler http.HandlerFunc
		want    model.Reason
	}{
		{http.NotFound, model.ReasonHTTPStatus},
		{http.RedirectHandler("/elsewhere", http.StatusFound).ServeHTTP, model.ReasonHTTPStatus},
		{serving("node_load1 0.5\n"), model.ReasonMalformed},
		{serving(`DCGM_FI_DEV_GPU_TEMP{UUID="a`), model.ReasonMalformed},
		{serving(strings.Repeat("#", maxScrapeBytes+1)), model.ReasonTooLarge},
		{func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, model.ReasonUnreachable},
	} {
		if gpus, failure := readFrom(t, NewReader(), test.handler); gpus != nil || failure == nil || failure.Reason != test.want {
			t.Errorf("got %v and %+v, want %s", gpus, failure, test.want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(`DCGM_FI_DEV_XID_ERRORS{UUID="a",pod="p"} 74`))
	f.Fuzz(func(t *testing.T, page []byte) {
		devices, _ := parse(page)
		for _, d := range devices {
			if d.UUID != model.CleanLabel(d.UUID) {
				t.Errorf("%q is no label", d.UUID)
			}
		}
	})
}
