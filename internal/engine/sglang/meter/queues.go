package meter

import (
	"cmp"
	"time"

	"github.com/kvscope/kvscope/internal/model"
)

// queues follows the requests in the schedulers' memory from one reading to the next. It serves where the metrics are off.
type queues struct {
	legs model.Legs
	// ages are those of the requests that the last reading listed, by id.
	ages map[string]time.Duration
}

// timedOut is the part of the timeout from which a request that leaves is taken to have failed.
const timedOut = 0.9

// read returns the legs as the memory alone shows them.
func (q *queues) read(state model.Reading[[]model.RankState], role model.Role, timeout time.Duration) model.Legs {
	if state.Time.Equal(q.legs.At) {
		return q.legs
	}
	legs, ages := model.Legs{At: state.Time, Sampled: true}, map[string]time.Duration{}
	lengths := map[model.Stage]float64{}
	for _, shard := range firstOfEachShard(state.Value) {
		for stage, queue := range shard.ByStage {
			if role == model.RoleDecode && stage == model.AwaitingCompute {
				continue // those have their KV
			}
			lengths[stage] += float64(queue.Length)
			legs.Waiting += float64(queue.Length)
			if !waitsForPeer(role, stage) {
				continue
			}
			legs.ForPeer += float64(queue.Length)
			for _, request := range queue.Oldest {
				ages[request.ID], legs.Ages = request.Age, append(legs.Ages, request.Age)
			}
		}
	}
	// A decode that lacks memory is busy only if requests that run hold it, and not requests that wait for prefill.
	legs.Busy = lengths[model.AwaitingCompute] > 0 || lengths[model.AwaitingMemory] > 0 && legs.ForPeer == 0

	var left float64
	for id, age := range q.ages {
		if _, waits := ages[id]; waits {
			continue
		}
		left++
		if (age + legs.At.Sub(q.legs.At)).Seconds() < timedOut*timeout.Seconds() {
			legs.Delivered, legs.LongestWait = legs.Delivered+1, max(legs.LongestWait, age)
		}
	}
	legs.Began = max(0, legs.ForPeer-q.legs.ForPeer+left)
	q.legs, q.ages = legs, ages
	return legs
}

// waitsForPeer leaves out decode's wait for prefill's address, which fails by itself within seconds.
func waitsForPeer(role model.Role, stage model.Stage) bool {
	return stage == model.AwaitingTransfer || stage == model.AwaitingPeer && role == model.RolePrefill
}

// firstOfEachShard takes one scheduler of each data-parallel rank, since the others hold the same requests.
func firstOfEachShard(ranks []model.RankState) map[int]*model.Queues {
	shards := map[int]*model.Queues{}
	for _, rank := range ranks {
		if rank.Queues != nil {
			shards[rank.Queues.Shard] = cmp.Or(shards[rank.Queues.Shard], rank.Queues)
		}
	}
	return shards
}
