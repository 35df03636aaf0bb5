package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/kvscope/kvscope/internal/model"
)

const (
	// listTimeout is far above the time that listing one node's pods takes.
	listTimeout = 30 * time.Second
	// shortestWatch is the least time after which the API server is asked to end a watch. One that it has not ended is dead.
	shortestWatch = 5 * time.Minute
	// The pause after a failure doubles between these, as client-go's does, so that a fleet does not rush an API server that is back.
	shortestPause, longestPause = 800 * time.Millisecond, 30 * time.Second
	// maxStatusBytes holds any message of a refusal.
	maxStatusBytes = 16 << 10
)

// feed is the node's pods in one namespace, or in all. It lists them and then watches for changes:
// https://kubernetes.io/docs/reference/using-api/api-concepts/#efficient-detection-of-changes.
type feed struct {
	client          *client
	node, namespace string
	// version is the resource version to go on from. It is empty when the pods must be listed.
	version string
	listed  bool
	// answered is closed once the first watch has begun, or a request has failed.
	answered chan struct{}
	once     sync.Once

	mu      sync.Mutex
	pods    map[string]*Pod
	failure *model.Failure
}

func (f *feed) run(ctx context.Context) {
	for pause := shortestPause; ctx.Err() == nil; pause = min(2*pause, longestPause) {
		began := time.Now()
		if err := f.follow(ctx); err != nil {
			f.noteOutcome(err)
		}
		if time.Since(began) > longestPause {
			pause = shortestPause
			continue
		}
		select {
		case <-time.After(pause + rand.N(pause)):
		case <-ctx.Done():
		}
	}
}

// follow lists the pods if it must, and watches them until that ends.
func (f *feed) follow(ctx context.Context) error {
	if f.version == "" {
		if err := f.list(ctx); err != nil {
			return err
		}
	}
	err := f.watch(ctx)
	status, refused := errors.AsType[*apiStatus](err)
	if refused {
		f.version = ""
	}
	if refused && status.Code == http.StatusGone { // the changes since that version are forgotten, which is routine
		return nil
	}
	return err
}

func (f *feed) list(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	// Version 0 is served from a cache, which spares etcd when a fleet starts. A later list must not go back in time.
	query := url.Values{}
	if !f.listed {
		query.Set("resourceVersion", "0")
	}
	body, err := f.get(ctx, query)
	if err != nil {
		return err
	}
	defer body.Close()
	var list struct {
		Metadata apiMeta
		Items    []apiPod
	}
	if err := json.NewDecoder(body).Decode(&list); err != nil {
		return err
	}
	if list.Metadata.ResourceVersion == "" {
		return errors.New("its answer is no list of pods")
	}
	pods := make(map[string]*Pod, len(list.Items))
	for i := range list.Items {
		pods[list.Items[i].key()] = strip(&list.Items[i])
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.pods, f.version, f.listed = pods, list.Metadata.ResourceVersion, true
	return nil
}

func (f *feed) watch(ctx context.Context) error {
	lasts := shortestWatch + rand.N(shortestWatch)
	ctx, cancel := context.WithTimeout(ctx, lasts+listTimeout)
	defer cancel()
	body, err := f.get(ctx, url.Values{
		"watch": {"true"}, "resourceVersion": {f.version}, "allowWatchBookmarks": {"true"}, "timeoutSeconds": {fmt.Sprint(int(lasts.Seconds()))},
	})
	if err != nil {
		return err
	}
	defer body.Close()
	f.noteOutcome(nil)
	for events := json.NewDecoder(body); ; {
		var event struct {
			Type   string
			Object json.RawMessage
		}
		err := events.Decode(&event)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = f.apply(event.Type, event.Object)
		}
		if err != nil {
			return err
		}
	}
}

func (f *feed) apply(change string, object []byte) error {
	if change == "ERROR" {
		status := &apiStatus{}
		return cmp.Or(json.Unmarshal(object, status), error(status))
	}
	var pod apiPod
	if err := json.Unmarshal(object, &pod); err != nil {
		return err
	}
	stripped := strip(&pod)
	f.mu.Lock()
	defer f.mu.Unlock()
	switch change {
	case "ADDED", "MODIFIED":
		f.pods[pod.key()] = stripped
	case "DELETED":
		delete(f.pods, pod.key())
	}
	f.version = pod.ResourceVersion // all that a BOOKMARK has
	return nil
}

func (p *apiPod) key() string { return p.Namespace + "/" + p.Name }

func (f *feed) get(ctx context.Context, query url.Values) (io.ReadCloser, error) {
	path := "api/v1/pods"
	if f.namespace != allNamespaces {
		path = "api/v1/namespaces/" + f.namespace + "/pods"
	}
	query.Set("fieldSelector", "spec.nodeName="+f.node)
	response, err := f.client.get(ctx, path, query)
	if err != nil {
		return nil, err
	}
	if response.StatusCode == http.StatusOK {
		return response.Body, nil
	}
	defer response.Body.Close()
	var told apiStatus
	_ = json.NewDecoder(io.LimitReader(response.Body, maxStatusBytes)).Decode(&told) // a proxy's refusal has no such body
	return nil, &apiStatus{response.StatusCode, cmp.Or(told.Message, response.Status)}
}

func (f *feed) noteOutcome(err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	defer f.once.Do(func() { close(f.answered) })
	status, refused := errors.AsType[*apiStatus](err)
	switch {
	case err == nil:
		f.failure = nil
	case !refused:
		f.failure = model.Failf(model.ReasonUnreachable, "the API server: %v", err)
	case status.Code == http.StatusForbidden, status.Code == http.StatusUnauthorized:
		f.failure = model.Failf(model.ReasonDenied, "grant kvscope list and watch on pods, or name its namespaces with --kubernetes.namespace: %v", err)
	default:
		f.failure = model.Failf(model.ReasonHTTPStatus, "the API server: %v", err)
	}
}
