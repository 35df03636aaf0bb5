package verify

import "time"

// ExpireOn has the channel end the wait for an answer, in place of the clock.
func (o *Options) ExpireOn(expiry <-chan time.Time) { o.expiry = expiry }
