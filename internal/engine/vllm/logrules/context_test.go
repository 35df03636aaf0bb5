package logrules

import (
	"maps"
	"strings"
	"testing"
)

// FuzzDictItems wants no request id, which a client chooses, to pose as a key.
func FuzzDictItems(f *testing.F) {
	f.Add(`', 'remote_host': 'elsewhere\`)
	f.Fuzz(func(t *testing.T, id string) {
		escaped := strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(id)
		got := maps.Collect(dictItems("'request_id': '" + escaped + "', 'remote_port': 5600}"))
		if want := map[string]string{"request_id": escaped, "remote_port": "5600"}; !maps.Equal(got, want) {
			t.Errorf("got %q", got)
		}
	})
}
