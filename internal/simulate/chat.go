package simulate

// systemTokens are the sizes of the system prompts with which conversations begin.
var systemTokens = [...]int32{96, 320, 800}

// chats are the conversations that are open, whose turns come in random order.
type chats [12]conversation

type conversation struct {
	system, turnsLeft int
	// tokens is the size of the latest prompt, and answer that of its reply.
	tokens, answer int32
	seen           []prefix
}

// prefix is how much of a conversation an engine has cached.
type prefix struct {
	engine *Engine
	tokens int32
}

// nextTurn extends a conversation by the last answer and a new message, or begins one.
func (p *Pool) nextTurn() *conversation {
	c := &p.chats[p.random.IntN(len(p.chats))]
	message := p.longSize()
	if c.turnsLeft == 0 || c.tokens+c.answer+message > contextTokens {
		system := p.random.IntN(len(systemTokens))
		*c = conversation{system: system, turnsLeft: 2 + p.random.IntN(5), tokens: systemTokens[system], seen: c.seen[:0]}
	}
	c.turnsLeft--
	c.tokens += c.answer + message
	c.answer = 16 + p.random.Int32N(generationTokens-16)
	return c
}

// cachedOn is how much of the latest prompt the engine has. It may be nil.
func (c *conversation) cachedOn(engine *Engine) int32 {
	var tokens int32
	if engine != nil && engine.systemSeen[c.system] {
		tokens = systemTokens[c.system]
	}
	for _, seen := range c.seen {
		if seen.engine == engine {
			tokens = seen.tokens
		}
	}
	return min(tokens/BlockTokens*BlockTokens, cacheable(c.tokens))
}

// Prefill sees only the prompt, while decode also keeps the answer that it wrote.
func (c *conversation) sentToPrefill(engine *Engine) { c.remember(engine, c.tokens) }
func (c *conversation) sentToDecode(engine *Engine)  { c.remember(engine, c.tokens+c.answer) }

func (c *conversation) remember(engine *Engine, tokens int32) {
	engine.systemSeen[c.system] = true
	c.seen = append(c.seen, prefix{engine, tokens})
}
