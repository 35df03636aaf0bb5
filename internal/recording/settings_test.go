package recording

import (
	"strings"
	"testing"

	"github.com/kvscope/kvscope/internal/model"
)

func TestCmdlineForms(t *testing.T) {
	const (
		kvConfig = `{"kv_connector": "NixlConnector", "kv_role": "kv_consumer"}`
		spread   = "{\n  \"kv_connector\": \"NixlConnector\",\n  \"kv_role\": \"kv_consumer\"\n}\n"
		lines    = "vllm\nserve\nm\n--kv-transfer-config\n" + kvConfig + "\n-tp\n2\n"
	)
	for name, content := range map[string]string{
		"a line each":             lines,
		"BOM and CRLF":            "\ufeff" + strings.ReplaceAll(lines, "\n", "\r\n"),
		"padded":                  strings.ReplaceAll(lines, "\n", " \n\n\t"),
		"copied from /proc":       "vllm\x00serve\x00m\x00--kv-transfer-config\x00" + spread + "\x00-tp\x002\x00",
		"JSON over several lines": strings.Replace(lines, kvConfig, spread, 1),
		"the same after =":        "vllm\nserve\nm\n-tp\n2\n--kv-transfer-config=" + spread,
		"with a config file":      lines + "--config\nredacted\n",
	} {
		t.Run(name, func(t *testing.T) {
			recording := open(t, files{pageFile("d", 0): page(1), "d/cmdline": content}.folder(t))
			checkUndamaged(t, recording)
			if got := firstIdentity(recording).Settings; got == nil || got.Model != "m" || got.Role != model.RoleDecode || got.TensorParallel != 2 {
				t.Errorf("settings: %+v", got)
			}
		})
	}
}
