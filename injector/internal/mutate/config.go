package mutate

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"

	"oakum.io/oakum/injector/contract"
)

// Ways in which the library reaches a pod.
const (
	// DeliveryAuto is an init container, until the webhook has seen image volumes work on every kind of node.
	DeliveryAuto          = "auto"
	DeliveryInitContainer = "init-container"
	DeliveryImageVolume   = "image-volume"
)

// Config is what the cluster's administrator chose.
type Config struct {
	Image               string
	PullPolicy          string
	PullSecrets         []string
	Delivery            string
	Mode                string
	Quarantine          bool
	Scan                string // empty leaves it to the allocator
	SpillLimit          contract.Size
	SpillEncryption     string
	ExcludedNamespaces  []string
	Sidecar             bool
	KillSwitchConfigMap string
}

// DefaultConfig matches the chart's default values, on a cluster without image volumes.
func DefaultConfig() Config {
	return Config{
		Image:               "localhost/oakum:0.1.0",
		PullPolicy:          string(corev1.PullIfNotPresent),
		Delivery:            DeliveryInitContainer,
		Mode:                modeTolerate,
		SpillLimit:          4 << 30,
		SpillEncryption:     contract.EncryptionRequired,
		ExcludedNamespaces:  []string{"oakum-system"},
		KillSwitchConfigMap: "oakum-system/oakum-kill-switch",
	}
}

// AddFlags binds c to flags. Call Validate after parsing them.
func (c *Config) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&c.Image, "image", c.Image, "the oakum image")
	flags.StringVar(&c.PullPolicy, "image-pull-policy", c.PullPolicy, "Always, IfNotPresent or Never")
	flags.StringSliceVar(&c.PullSecrets, "image-pull-secrets", c.PullSecrets, "Secrets to add to pods' imagePullSecrets")
	flags.StringVar(&c.Delivery, "delivery", c.Delivery, "how the library reaches a pod: auto, init-container or image-volume")
	flags.StringVar(&c.Mode, "default-mode", c.Mode, "for pods with no oakum.io/mode: observe, tolerate or reclaim")
	flags.BoolVar(&c.Quarantine, "default-quarantine", c.Quarantine, "for pods with no oakum.io/quarantine")
	flags.StringVar(&c.Scan, "default-scan", c.Scan, "for pods with no oakum.io/scan: auto, request or off (default the allocator's)")
	flags.Var(&c.SpillLimit, "default-spill-limit", "for pods with no oakum.io/spill-limit")
	flags.StringVar(&c.SpillEncryption, "spill-encryption", c.SpillEncryption, "required, or off for nodes whose disks are already encrypted")
	flags.StringSliceVar(&c.ExcludedNamespaces, "exclude-namespaces", c.ExcludedNamespaces, "never changed, like kube-* and openshift-*")
	flags.BoolVar(&c.Sidecar, "sidecar", c.Sidecar, "add the agent to each pod")
	flags.StringVar(&c.KillSwitchConfigMap, "kill-switch-configmap", c.KillSwitchConfigMap, "NAMESPACE/NAME of the fleet's kill switch, for sidecars")
}

// Validate names the first flag that has an impossible value.
func (c *Config) Validate() error {
	switch corev1.PullPolicy(c.PullPolicy) {
	case corev1.PullAlways, corev1.PullIfNotPresent, corev1.PullNever:
	default:
		return fmt.Errorf("--image-pull-policy is %q; use Always, IfNotPresent or Never", c.PullPolicy)
	}
	switch {
	case c.Image == "":
		return errors.New("--image is empty")
	case !slices.Contains([]string{DeliveryAuto, DeliveryInitContainer, DeliveryImageVolume}, c.Delivery):
		return fmt.Errorf("--delivery is %q; use auto, init-container or image-volume", c.Delivery)
	case !slices.Contains(modes, c.Mode):
		return fmt.Errorf("--default-mode is %q; use observe, tolerate or reclaim", c.Mode)
	case c.SpillLimit < leastSpillLimit || c.SpillLimit > mostSpillLimit:
		return fmt.Errorf("--default-spill-limit is %s; %w", c.SpillLimit, errSpillLimit)
	case c.SpillEncryption != contract.EncryptionRequired && c.SpillEncryption != contract.EncryptionOff:
		return fmt.Errorf("--spill-encryption is %q; use required or off", c.SpillEncryption)
	case c.Scan != "" && !slices.Contains(scans, c.Scan):
		return fmt.Errorf("--default-scan is %q; use auto, request or off", c.Scan)
	}
	return nil
}
