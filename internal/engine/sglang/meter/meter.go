// Package meter settles SGLang's readings into a model.Account.
package meter

import (
	"cmp"

	"github.com/kvscope/kvscope/internal/model"
)

// Meter follows one engine.
type Meter struct{}

// Read implements detector.Meter.
func (m *Meter) Read(engine model.Engine) model.Account {
	account := model.Account{DeclaredRole: engine.Role, Compat: engine.Compat(), Words: &model.Words{}}
	if engine.Settings != nil {
		account.DeclaredRole = cmp.Or(engine.Role, engine.Settings.Role)
	}
	account.Role = cmp.Or(account.DeclaredRole, model.RoleUnknown)
	account.Part.Connected, account.Part.Unconnected = engine.Settings.HandsOver(), engine.Settings.ServesAlone()
	return account
}
