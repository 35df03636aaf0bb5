package verify

import (
	"context"
	"fmt"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
)

const (
	// answerTokens are enough for wrong KV to show, and few enough that rounding seldom changes an answer.
	answerTokens = 24
	// mostPrompts ends the check on a model whose answers vary too much to tell.
	mostPrompts = 12
	// agreementsEnough pass at once if nothing differed. After a difference, one side needs weightEnough.
	agreementsEnough, weightEnough = 2, 5
	// That side must also outnumber the other: so many times to pass, and more to call the KV corrupt.
	passRatio, corruptRatio = 2, 3
	// quotedBytes of each answer go into the evidence.
	quotedBytes = 60
)

// checkOutputs compares answers made from transferred KV with those that the engines give alone.
func (r *run) checkOutputs(ctx context.Context, sound []pair) error {
	for _, p := range sound {
		err := r.compare(ctx, p, "by hand, "+p.String(), HopTransfer, func(q request) (answer, error) {
			q, err := r.hold(ctx, p.prefill, q)
			if err != nil {
				return answer{}, err
			}
			if q.params == nil {
				return answer{}, fmt.Errorf("%s stopped returning kv_transfer_params", p.prefill.name)
			}
			return r.ask(context.WithoutCancel(ctx), p.decode, q)
		})
		if err != nil {
			return err
		}
	}
	return r.checkRoutedOutput(ctx, sound)
}

func (r *run) checkRoutedOutput(ctx context.Context, sound []pair) error {
	if len(sound) == 0 || r.result.Verdict() != Passed {
		return nil
	}
	return r.compare(ctx, sound[0], "through the router", HopRouter, func(q request) (answer, error) {
		// To cancel between prefill and decode would strand the blocks.
		return r.ask(context.WithoutCancel(ctx), engine{server: r.router}, q)
	})
}

func (r *run) compare(ctx context.Context, p pair, way string, hop Hop, transfer func(request) (answer, error)) error {
	r.say("Output: %s", way)
	var agree, differ, prompts int
	var example string
	distinct := map[string]bool{}
	for prompts < mostPrompts {
		prompts++
		q := request{api: r.apis[0], prompt: r.newPrompt(), maxTokens: answerTokens}
		got, err := transfer(q)
		if err != nil {
			return err
		}
		reference, err := r.ask(ctx, p.prefill, q)
		if err != nil {
			return err
		}
		if hop == HopRouter && got.promptTokens != reference.promptTokens {
			r.note("The router changes the prompt, so its output was not compared.")
			return nil
		}
		control := reference
		if got.text != reference.text {
			control, err = r.ask(ctx, p.decode, q)
			if err != nil {
				return err
			}
		}
		distinct[reference.text] = true
		switch weight := weighOutput(got.text, reference.text, control.text); {
		case weight > 0:
			agree++
		case weight < 0:
			differ++
			example = fmt.Sprintf("For one, the answer was %q, prefill's own %q and decode's own %q.",
				model.CleanText(got.text, quotedBytes), model.CleanText(reference.text, quotedBytes), model.CleanText(control.text, quotedBytes))
		}

		switch {
		case agree >= agreementsEnough && agree == prompts, agree >= weightEnough && agree > passRatio*differ:
			r.prove("Output %s: on %d of %d prompts, as close to prefill's own as the control is.", way, agree, prompts)
			if len(distinct) == 1 {
				r.note("The model gave one answer to every prompt, so its output says little about the KV.")
			}
			return nil
		case differ >= weightEnough && differ > corruptRatio*agree:
			r.find(p.decode, fault{hop, model.TransferFailed, catalogue.KVCorrupt},
				fmt.Sprintf("On %d of %d prompts sent %s, the greedy answer left those that prefill and decode give alone, where these agree.", differ, prompts, way), example)
			return nil
		}
	}
	r.doubt("Output %s: of %d greedy answers, %d were as close to prefill's own as the control and %d were further. The model varies too much to tell.", way, prompts, agree, differ)
	return nil
}

// weighOutput is positive if got strays no sooner than the control does, negative if it
// strays much sooner, and zero if the engines' own answers are too unsteady to tell.
func weighOutput(got, reference, control string) int {
	// Answers can begin alike by chance.
	const leastBytes = 8
	own, transferred := commonPrefix(reference, control), max(commonPrefix(got, reference), commonPrefix(got, control))
	switch {
	case reference == "":
		return 0
	case got == reference || got == control:
		return 1
	case reference == control:
		return -1
	case own < leastBytes:
		return 0
	case transferred >= own:
		return 1
	case 2*transferred < own:
		return -1
	default:
		return 0
	}
}

func commonPrefix(a, b string) (n int) {
	for n < len(a) && n < len(b) && a[n] == b[n] {
		n++
	}
	return n
}
