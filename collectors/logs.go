package collectors

import (
	"cmp"
	"context"

	"github.com/kvscope/kvscope/collectors/logs"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/watch"
)

// Logs follows each server's output, and turns its lines into events.
func Logs(o *Options) watch.Source {
	return watch.ServerSource[model.LogBatch]{
		About: watch.About{
			Name:   model.SourceLogs,
			Help:   "Follow each engine's output.",
			Effect: "failures come without their cause",
			// An --engine flag may name the file, and a crash is explained in its last lines.
			WithoutProcess: true, OutlivesProcess: true,
		},
		Open: func(env *watch.Env) watch.Reader[watch.Server, model.LogBatch] {
			r := &logReader{env: env, dockerPath: o.DockerPath}
			return watch.Reader[watch.Server, model.LogBatch]{Read: r.read, Close: r.close}
		},
		// Batches add up until a round takes them. One that comes with a failure counts too.
		Keep: func(s *watch.Server, got model.Reading[model.LogBatch]) {
			s.Log.Time, s.Log.Failure = cmp.Or(got.Time, s.Log.Time), got.Failure
			if !got.Time.IsZero() {
				s.Log.Value = append(s.Log.Value, got.Value)
			}
		},
	}
}

type logReader struct {
	env        *watch.Env
	dockerPath string
	follower   *logs.Follower
}

func (r *logReader) read(ctx context.Context, s watch.Server) (model.LogBatch, *model.Failure) {
	if r.follower == nil {
		r.follower = logs.NewFollower(r.options(s.Spec))
	}
	r.follower.SetProcess(s.Process.PID, s.Process.Start)
	if config := r.env.Config; config != nil {
		_ = r.follower.SetPatterns(config().LogPatterns()) // the config file has checked them
	}
	return r.follower.Poll(ctx, s.Time)
}

func (r *logReader) close() { r.follower.Close() }

func (r *logReader) options(spec *watch.Spec) logs.Options {
	options := logs.Options{ProcPath: r.env.ProcPath, Since: r.env.Started, Now: r.env.Now, Transcribe: r.env.Text != watch.NoText}
	if spec != nil {
		options.Path = spec.Log
	}
	if root := r.env.VarLogPath; root != "" {
		options.PodsPath, options.ContainersPath = root+"/pods", root+"/containers"
	}
	if root := r.dockerPath; root != "" {
		options.DockerPath = root + "/containers"
	}
	return options
}
