// Package dcgmexporter reads a node's GPUs from the metrics of its dcgm-exporter. That needs
// no driver and no privilege, but the values are those that the site chose, and up to a refresh old.
package dcgmexporter

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/url"

	"github.com/prometheus/common/version"

	"github.com/kvscope/kvscope/collectors/gpu/gpulib"
	"github.com/kvscope/kvscope/internal/model"
)

// maxScrapeBytes is several times a scrape of eight GPUs with MIG and every field.
const maxScrapeBytes = 8 << 20

// Target is where a dcgm-exporter serves.
type Target struct {
	URL *url.URL
	// InPod is set for a pod's address, which no certificate names. Nothing secret is sent there.
	InPod bool
}

// Reader reads one exporter at a time. It is not safe for concurrent use.
type Reader struct {
	named, inPod *http.Client
	// gpus are by UUID, and hold only those of the last scrape.
	gpus map[string]*history
}

// history is what must be remembered of a GPU to count for it.
type history struct {
	errors  gpulib.ErrorTotals[field]
	lastXID uint64
	xids    map[int]uint64
}

// NewReader returns a Reader that follows no redirect and uses no proxy.
func NewReader() *Reader {
	client := func(config *tls.Config) *http.Client {
		return &http.Client{
			Transport:     &http.Transport{TLSClientConfig: config, DisableCompression: true},
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		}
	}
	return &Reader{named: client(nil), inPod: client(&tls.Config{InsecureSkipVerify: true})}
}

// Read returns the GPUs by the end of ctx.
func (r *Reader) Read(ctx context.Context, target Target) ([]model.GPU, *model.Failure) {
	text, err := r.fetch(ctx, target)
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, model.Failf(model.ReasonTimeout, "dcgm-exporter at %s has not answered in time", target.URL.Host)
	} else if err != nil {
		failure := model.AsFailure(err, model.ReasonUnreachable)
		return nil, model.Failf(failure.Reason, "dcgm-exporter at %s: %v", target.URL.Host, failure)
	}
	devices, err := parse(text)
	if err != nil {
		return nil, model.Failf(model.ReasonMalformed, "dcgm-exporter at %s: %v", target.URL.Host, err)
	}
	var gpus []model.GPU
	histories := map[string]*history{}
	for _, d := range devices {
		h := r.gpus[d.UUID]
		if h == nil {
			// The XID that the first scrape shows may be weeks old.
			h = &history{lastXID: d.xid(), xids: map[int]uint64{}}
		}
		histories[d.UUID], gpus = h, append(gpus, h.count(d))
	}
	r.gpus = histories
	return gpus, nil
}

// Close drops the connections.
func (r *Reader) Close() {
	r.named.CloseIdleConnections()
	r.inPod.CloseIdleConnections()
}

func (r *Reader) fetch(ctx context.Context, target Target) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target.URL.String(), nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept", "text/plain;version=0.0.4")
	request.Header.Set("User-Agent", "kvscope/"+version.Version)
	client := r.named
	if target.InPod {
		client = r.inPod
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, errors.Unwrap(err) // without the URL, whose query may hold a key
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, model.Failf(model.ReasonHTTPStatus, "HTTP %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	}
	text, err := io.ReadAll(io.LimitReader(response.Body, maxScrapeBytes+1))
	if len(text) > maxScrapeBytes {
		return nil, model.Failf(model.ReasonTooLarge, "its reply is larger than %d MiB", maxScrapeBytes>>20)
	}
	return text, err
}

// count adds what only a series of scrapes shows.
func (h *history) count(d *device) model.GPU {
	gpu := d.gpu()
	gpu.NVLinkErrors = h.errors.Add(errorFields, d.counter)
	// A scrape has only the last XID's code, so one that repeats is counted once.
	if code := d.xid(); d.value(lastXID) != nil && code != h.lastXID {
		h.lastXID = code
		if code > 0 && code <= gpulib.MaxXID {
			h.xids[int(code)]++
		}
	}
	gpu.XIDs = maps.Clone(h.xids)
	return gpu
}
