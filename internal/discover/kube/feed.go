package kube

import (
	"context"
	"errors"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/kvscope/kvscope/internal/model"
)

// feed is the node's pods in one namespace, or in all. A reflector copies objects from a source to a
// store, and feed is both. As the source it sees each failure, and as the store it keeps no whole pod.
type feed struct {
	client          *rest.RESTClient
	node, namespace string
	// answered is closed once the first watch has begun, or a request has failed.
	answered chan struct{}
	once     sync.Once

	mu      sync.Mutex
	pods    map[string]*Pod
	failure *model.Failure
}

func (f *feed) reflector() *cache.Reflector {
	source := &cache.ListWatch{ListWithContextFunc: f.list, WatchFuncWithContext: f.watch}
	return cache.NewReflector(plainListWatch{source}, &corev1.Pod{}, f, 0)
}

// plainListWatch lists and then watches, as every version of the API server allows.
type plainListWatch struct{ *cache.ListWatch }

func (plainListWatch) IsWatchListSemanticsUnSupported() bool { return true }

func (f *feed) request(options metav1.ListOptions) *rest.Request {
	options.FieldSelector = fields.OneTermEqualSelector("spec.nodeName", f.node).String()
	return f.client.Get().NamespaceIfScoped(f.namespace, f.namespace != "").Resource("pods").MaxRetries(0).
		SpecificallyVersionedParams(&options, metav1.ParameterCodec, metav1.SchemeGroupVersion)
}

func (f *feed) list(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	pods := &corev1.PodList{}
	err := f.request(options).Do(ctx).Into(pods)
	if err != nil {
		f.noteOutcome(err)
	}
	return pods, err
}

func (f *feed) watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	options.Watch = true
	events, err := f.request(options).Watch(ctx)
	// The library hides a hang-up or a timeout behind an empty watch, which the reflector would renew for ever.
	if _, streams := events.(*watch.StreamWatcher); err == nil && !streams {
		events, err = nil, errors.New("it gave no answer")
	}
	f.noteOutcome(err)
	return events, err
}

func (f *feed) noteOutcome(err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	defer f.once.Do(func() { close(f.answered) })
	_, answered := errors.AsType[*apierrors.StatusError](err)
	switch {
	case err == nil:
		f.failure = nil
	case apierrors.IsResourceExpired(err), apierrors.IsGone(err): // the reflector lists again
	case apierrors.IsForbidden(err), apierrors.IsUnauthorized(err):
		f.failure = model.Failf(model.ReasonDenied, "grant kvscope list and watch on pods, or name its namespaces with --kubernetes.namespace: %v", err)
	case answered:
		f.failure = model.Failf(model.ReasonHTTPStatus, "the API server: %v", err)
	default:
		f.failure = model.Failf(model.ReasonUnreachable, "the API server: %v", err)
	}
}

func key(pod *corev1.Pod) string { return pod.Namespace + "/" + pod.Name }

func (f *feed) Add(object any) error { return f.Update(object) }

func (f *feed) Update(object any) error {
	pod := object.(*corev1.Pod) // the reflector checks the type
	stripped := strip(pod)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.pods[key(pod)] = stripped
	return nil
}

func (f *feed) Delete(object any) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.pods, key(object.(*corev1.Pod)))
	return nil
}

func (f *feed) Replace(objects []any, _ string) error {
	pods := make(map[string]*Pod, len(objects))
	for _, object := range objects {
		pod := object.(*corev1.Pod)
		pods[key(pod)] = strip(pod)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.pods = pods
	return nil
}

func (*feed) Resync() error { return nil }
