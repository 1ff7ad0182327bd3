package local

import (
	"context"
	"errors"
	"time"

	"oakum.io/oakum/agent/internal/daemon"
	"oakum.io/oakum/agent/internal/daemon/history"
	"oakum.io/oakum/agent/internal/source/discover"
)

// Helm deletes the ConfigMap a moment after the DaemonSet.
const patienceWithUninstall = 3 * time.Second

// watchForUninstall returns what to do once the agent has stopped: erase its state, if the kill
// switch's ConfigMap has gone. By then the agent has no rights, so the watch must be open already.
func (f *agentFlags) watchForUninstall(ctx context.Context, config daemon.Config) (atEnd func() error, err error) {
	if !f.eraseOnUninstall {
		return func() error { return nil }, nil
	}
	if f.stateDir == "" || f.killSwitchConfigMap == "" || f.sidecar {
		return nil, errors.New("--erase-state-on-uninstall needs --state-dir and --kill-switch-configmap, and is not for a sidecar")
	}
	name, nameErr := discover.ParseConfigMapName(f.killSwitchConfigMap)
	client, err := f.client()
	if err = errors.Join(nameErr, err); err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
	deleted := discover.Deletion(ctx, client, name)
	return func() error {
		defer stop()
		for deadline := time.Now().Add(patienceWithUninstall); !deleted(); time.Sleep(50 * time.Millisecond) {
			if time.Now().After(deadline) {
				return nil
			}
		}
		config.Log.Info("erasing the state, since the release was uninstalled")
		return history.Erase(f.stateDir)
	}, nil
}
