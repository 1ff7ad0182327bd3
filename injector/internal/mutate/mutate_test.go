package mutate

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/yaml"

	"oakum.io/oakum/injector/contract"
)

// newPod makes a labelled pod from the YAML of its spec, and annotation keys and values.
func newPod(t *testing.T, spec string, annotations ...string) *corev1.Pod {
	t.Helper()
	pod := &corev1.Pod{}
	pod.Namespace, pod.Labels, pod.Annotations = "shop", map[string]string{contract.LabelInject: "true"}, map[string]string{}
	if err := yaml.UnmarshalStrict([]byte(spec), &pod.Spec); err != nil {
		t.Fatal(err)
	}
	for pair := range slices.Chunk(annotations, 2) {
		pod.Annotations[pair[0]] = pair[1]
	}
	return pod
}

const (
	oneContainer  = "containers: [{name: app, image: shop}]"
	twoContainers = "containers: [{name: app, image: shop}, {name: proxy, image: proxy}]"
)

func inject(pod *corev1.Pod) Result { return Pod(pod, Namespace{}, DefaultConfig()) }

func volume(pod *corev1.Pod, name string) *corev1.Volume {
	return (&injection{pod: pod}).findVolume(name)
}

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

func expectWarning(t *testing.T, result Result, part string) {
	t.Helper()
	if len(result.Warnings) != 1 || !strings.Contains(result.Warnings[0], part) {
		t.Errorf("warnings are %q, want one with %q", result.Warnings, part)
	}
}

func expectSameSpec(t *testing.T, got, want *corev1.Pod) {
	t.Helper()
	if !equality.Semantic.DeepEqual(got.Spec, want.Spec) {
		t.Errorf("the spec changed to %v", got.Spec)
	}
}

func TestOnlyPodsThatOptInAreChanged(t *testing.T) {
	for _, c := range []struct {
		label, namespace       string
		namespaceOptedIn, want bool
	}{
		{"", "shop", false, false}, {"", "shop", true, true}, {"True", "shop", false, true},
		{"false", "shop", true, false}, {"ture", "shop", true, false},
		{"true", "kube-system", true, false}, {"true", "openshift-dns", true, false}, {"true", "oakum-system", true, false},
	} {
		pod := newPod(t, oneContainer)
		pod.Namespace, pod.Labels[contract.LabelInject] = c.namespace, c.label
		if c.label == "" {
			pod.Labels = nil
		}
		changed := !equality.Semantic.DeepEqual(pod, Pod(pod, Namespace{OptedIn: c.namespaceOptedIn}, DefaultConfig()).Pod)
		expect(t, fmt.Sprintf("changed for %+v", c), changed, c.want)
	}
}

func TestMirrorAndWindowsPodsAreLeftAlone(t *testing.T) {
	for _, pod := range []*corev1.Pod{
		newPod(t, oneContainer, corev1.MirrorPodAnnotationKey, "x"),
		newPod(t, oneContainer+"\nos: {name: windows}"),
		newPod(t, oneContainer+"\nnodeSelector: {kubernetes.io/os: windows}"),
	} {
		expectSameSpec(t, inject(pod).Pod, pod)
	}
}

func TestAnnotationsAsPeopleTypeThemBecomeSettings(t *testing.T) {
	for _, c := range [][4]string{
		{contract.AnnotationMode, " Observe\r\n", envMode, "observe"},
		{contract.AnnotationPythonMalloc, "false", envMode, ""},
		{contract.AnnotationMemoryTarget, "512Mi", envMemoryTarget, "512Mi"},
		{contract.AnnotationMemoryTarget, "512 MiB", envMemoryTarget, "512Mi"},
		{contract.AnnotationMemoryTarget, "100m", envMemoryTarget, "100000000"},
		{contract.AnnotationMemoryTarget, "1e8", envMemoryTarget, "100000000"},
		{contract.AnnotationSpillLimit, "1.5gi", envSpillLimit, "1536Mi"},
		{contract.AnnotationSpillLimit, "\ufeff1073741824\n", envSpillLimit, "1Gi"},
		{contract.AnnotationStaleAfter, "1m 30S", envStaleAfter, "90000ms"},
		{contract.AnnotationStaleAfter, "1d", envStaleAfter, "86400000ms"},
		{contract.AnnotationStaleAfter, "2 min", envStaleAfter, "120000ms"},
		{contract.AnnotationCompact, "\ufeffOff\r\n", envCompact, "false"},
		{contract.AnnotationCompact, "True", envCompact, "true"},
		{contract.AnnotationMode, "tolerate", envCompact, ""},
		{contract.AnnotationMode, "Reclaim", envMode, "reclaim"},
		{contract.AnnotationQuarantine, "Yes\n", envQuarantine, "true"},
		{contract.AnnotationQuarantine, "False", envQuarantine, "false"},
		{contract.AnnotationMode, "reclaim", envQuarantine, ""},
		{contract.AnnotationScan, " Request\r\n", envScan, "request"},
		{contract.AnnotationScan, "false", envScan, "off"},
		{contract.AnnotationMode, "reclaim", envScan, ""},
		{contract.AnnotationPythonMalloc, "True", "PYTHONMALLOC", "malloc"},
		{contract.AnnotationPythonMalloc, "no", "PYTHONMALLOC", ""},
	} {
		result := inject(newPod(t, oneContainer, c[0], c[1]))
		expect(t, fmt.Sprintf("%s for %q", c[2], c[1]), envValue(&result.Pod.Spec.Containers[0], c[2]), c[3])
		expect(t, "number of warnings", len(result.Warnings), 0)
	}
}

func TestABadAnnotationIsNamedAndTheSpecIsUnchanged(t *testing.T) {
	for _, c := range [][2]string{
		{contract.AnnotationMode, "tolerant"}, {contract.AnnotationContainers, "app,ap"}, {contract.AnnotationContainers, " "},
		{contract.AnnotationSpillLimit, "512"}, {contract.AnnotationMemoryTarget, "1,5Gi"}, {contract.AnnotationSpillLimit, "-1Gi"},
		{contract.AnnotationSpillLimit, "9e99"}, {contract.AnnotationSpillLimit, strings.Repeat("9", 200_000)},
		{contract.AnnotationStaleAfter, "30"}, {contract.AnnotationQuarantine, "\x1b[2J"}, {contract.AnnotationKillSwitch, "ture"},
		{"oakum.io/mod", "observe"}, {contract.LabelInject, "false"}, {contract.AnnotationCompact, "flase"}, {contract.AnnotationCompact, ""},
		{contract.AnnotationScan, "always"}, {contract.AnnotationScan, ""},
	} {
		pod := newPod(t, oneContainer, c[0], c[1])
		result := inject(pod)
		expectSameSpec(t, result.Pod, pod)
		expectWarning(t, result, c[0])
		expect(t, "reason", contract.ReadRecord(result.Pod.Annotations).Skipped["app"], contract.SkipBadAnnotation)
		if text := strings.Join(result.Warnings, ""); len(text) > 256 || strings.Contains(text, "\x1b") {
			t.Errorf("the warning %q is too long or holds a control character", text)
		}
	}
}

func TestAnUnlikelyValueAppliesWithAWarning(t *testing.T) {
	for _, c := range [][5]string{
		{contract.AnnotationMemoryTarget, "512", envMemoryTarget, "512", "only 512 bytes"},
		{contract.AnnotationStaleAfter, "30 days", envStaleAfter, "1209600000ms", "lowered to 14d"},
	} {
		result := inject(newPod(t, oneContainer, c[0], c[1]))
		expect(t, c[2], envValue(&result.Pod.Spec.Containers[0], c[2]), c[3])
		expectWarning(t, result, c[4])
	}
}

func TestAScanThatObserveModeRulesOutDrawsAWarning(t *testing.T) {
	result := inject(newPod(t, oneContainer, contract.AnnotationMode, "observe", contract.AnnotationScan, "auto"))
	expectWarning(t, result, contract.AnnotationScan+" has no effect")
	expect(t, "injected", result.Pod.Annotations[contract.AnnotationInjected], "app")
}

func TestAPodsAnnotationsOutrankTheClustersDefaults(t *testing.T) {
	config := DefaultConfig()
	config.Mode, config.Quarantine, config.Scan = modeReclaim, true, "request"
	for want, annotations := range map[string][]string{
		"reclaim true request": nil,
		"tolerate false auto":  {contract.AnnotationMode, "tolerate", contract.AnnotationQuarantine, "false", contract.AnnotationScan, "auto"},
		"reclaim true ":        {contract.AnnotationCompact, "false"},
	} {
		container := &Pod(newPod(t, oneContainer, annotations...), Namespace{}, config).Pod.Spec.Containers[0]
		expect(t, "mode, quarantine and scan", envValue(container, envMode)+" "+envValue(container, envQuarantine)+" "+envValue(container, envScan), want)
	}
}

func TestTheRecordSaysWhatWasSkippedAndCannotBeForged(t *testing.T) {
	pod := newPod(t, twoContainers, contract.AnnotationContainers, " app,\n", contract.AnnotationInjected, "proxy")
	got := inject(pod).Pod
	expect(t, "injected", got.Annotations[contract.AnnotationInjected], "app")
	expect(t, "skipped", got.Annotations[contract.AnnotationSkipped], "proxy=not_selected")
	expect(t, "proxy is unchanged", equality.Semantic.DeepEqual(got.Spec.Containers[1], pod.Spec.Containers[1]), true)
}

func TestNamesAndPathsInUseAreAConflict(t *testing.T) {
	for _, spec := range []string{
		oneContainer + "\nvolumes: [{name: oakum-stats, hostPath: {path: /}}]",
		oneContainer + "\ninitContainers: [{name: oakum-install}]",
		"containers: [{name: app}, {name: oakum-inspect-app}]",
		"containers: [{name: app, volumeMounts: [{name: data, mountPath: /oakum/}]}]",
		"containers: [{name: app, env: [{name: OAKUM_STATS_DIR, value: /tmp}]}]",
	} {
		pod := newPod(t, spec)
		result := inject(pod)
		expectSameSpec(t, result.Pod, pod)
		expectWarning(t, result, "not injected")
		expect(t, "reason", contract.ReadRecord(result.Pod.Annotations).Skipped["app"], contract.SkipConflict)
	}
}

func TestAPreloadInThePodKeepsItsPlace(t *testing.T) {
	got := inject(newPod(t, "containers: [{name: app, env: [{name: LD_PRELOAD, value: a.so}, {name: LD_PRELOAD, value: '$(LD_PRELOAD) b.so'}]}]")).Pod
	expect(t, "LD_PRELOAD", envValue(&got.Spec.Containers[0], envPreload), "$(LD_PRELOAD) b.so:"+contract.LibraryPath)
	expect(t, "number of init containers", len(got.Spec.InitContainers), 1)
}

func TestAPreloadByValueFromIsReferredTo(t *testing.T) {
	got := inject(newPod(t, "containers: [{name: app, env: [{name: LD_PRELOAD, valueFrom: {secretKeyRef: {name: s, key: k}}}]}]")).Pod
	container := &got.Spec.Containers[0]
	expect(t, "first variable", container.Env[0].Name, envPodPreload)
	expect(t, "its source", container.Env[0].ValueFrom.SecretKeyRef.Key, "k")
	expect(t, "LD_PRELOAD", envValue(container, envPreload), "$(OAKUM_POD_LD_PRELOAD):"+contract.LibraryPath)
}

func TestAPreloadThatAdmissionCannotSeeIsInspectedInTheImage(t *testing.T) {
	got := inject(newPod(t, `containers: [{name: app, image: shop, imagePullPolicy: Always, securityContext: {runAsUser: 77, privileged: true},
  envFrom: [{configMapRef: {name: settings}}],
  env: [{name: LD_PRELOAD, valueFrom: {configMapKeyRef: {name: c, key: k, optional: true}}}]}]`)).Pod
	inspect := &got.Spec.InitContainers[1]
	expect(t, "image", inspect.Image+string(inspect.ImagePullPolicy), "shopAlways")
	expect(t, "envFrom", inspect.EnvFrom[0].ConfigMapRef.Name, "settings")
	expect(t, "valueFrom", findEnv(inspect, "CONTAINER_0_"+envPreload).ValueFrom.ConfigMapKeyRef.Key, "k")
	expect(t, "user", *inspect.SecurityContext.RunAsUser, 77)
	expect(t, "privileged", inspect.SecurityContext.Privileged, nil)
	expect(t, "LD_PRELOAD", envValue(&got.Spec.Containers[0], envPreload), inspect.Args[0])
}

func TestLongContainerNamesGiveValidAndDistinctInitContainers(t *testing.T) {
	a, b := inspectName(strings.Repeat("x-", 31)+"a"), inspectName(strings.Repeat("x-", 31)+"b")
	if problems := validation.IsDNS1123Label(a); len(problems) > 0 || a == b {
		t.Errorf("%q and %q: %v", a, b, problems)
	}
}

func TestAnObservedPodHasNoPlaceToSpill(t *testing.T) {
	expect(t, "spill volume", volume(inject(newPod(t, oneContainer, contract.AnnotationMode, "observe")).Pod, contract.VolumeSpill), nil)
}

func TestTheSpillVolumeIsLargerThanAllCapsTogether(t *testing.T) {
	got := inject(newPod(t, "containers: [{name: a}, {name: b, env: [{name: OAKUM_SPILL_LIMIT, value: 7GiB}]}]", contract.AnnotationSpillLimit, "1Gi")).Pod
	expect(t, "own cap", envValue(&got.Spec.Containers[1], envSpillLimit), "7GiB")
	expect(t, "sizeLimit", volume(got, contract.VolumeSpill).EmptyDir.SizeLimit.Value(), 10<<30+64<<20)

	got = inject(newPod(t, "containers: [{name: a, env: [{name: OAKUM_SPILL_LIMIT, value: $(CAP)}]}]")).Pod
	expect(t, "sizeLimit with an unknown cap", volume(got, contract.VolumeSpill).EmptyDir.SizeLimit, nil)
}

func TestTheSpillCapStaysWithinTheEphemeralStorageLimit(t *testing.T) {
	result := inject(newPod(t, "containers: [{name: a, resources: {limits: {ephemeral-storage: 1Gi}}}]"))
	expect(t, "cap", envValue(&result.Pod.Spec.Containers[0], envSpillLimit), "512Mi")
	expectWarning(t, result, "may spill only 512Mi")
}

func TestAPodCanChooseItsOwnDisk(t *testing.T) {
	got := inject(newPod(t, oneContainer+"\nvolumes: [{name: oakum-spill, persistentVolumeClaim: {claimName: fast}}]")).Pod
	expect(t, "claim", volume(got, contract.VolumeSpill).PersistentVolumeClaim.ClaimName, "fast")
	expect(t, "directory", envValue(&got.Spec.Containers[0], envSpillDir), "/oakum/spill/app")

	got = inject(newPod(t, "containers: [{name: a, env: [{name: OAKUM_SPILL_DIR, value: /data}]}]")).Pod
	expect(t, "own directory", envValue(&got.Spec.Containers[0], envSpillDir), "/data")
	expect(t, "spill volume", volume(got, contract.VolumeSpill), nil)
}

func TestAPodsOwnSizeLimitIsKeptAndTheCapsFitInIt(t *testing.T) {
	got := inject(newPod(t, twoContainers+"\nvolumes: [{name: oakum-spill, emptyDir: {sizeLimit: 1Gi}}]")).Pod
	expect(t, "sizeLimit", volume(got, contract.VolumeSpill).EmptyDir.SizeLimit.String(), "1Gi")
	expect(t, "cap", envValue(&got.Spec.Containers[1], envSpillLimit), "256Mi")
}

func TestOurVolumesDoNotBlockScaleDownAndTheUsersStillDo(t *testing.T) {
	got := inject(newPod(t, oneContainer+"\nvolumes: [{name: cache, emptyDir: {}}, {name: precious, emptyDir: {}}]", annotationSafeToEvict, "cache")).Pod
	safe := strings.Split(got.Annotations[annotationSafeToEvict], ",")
	for _, v := range got.Spec.Volumes {
		expect(t, v.Name+" is safe to evict", slices.Contains(safe, v.Name), v.Name != "precious")
	}
}

func TestImageVolumeDeliveryCopiesNothing(t *testing.T) {
	config := DefaultConfig()
	config.Delivery = DeliveryImageVolume
	got := Pod(newPod(t, "containers: [{name: a, env: [{name: LD_PRELOAD}]}]"), Namespace{}, config).Pod
	expect(t, "number of init containers", len(got.Spec.InitContainers), 0)
	expect(t, "image", volume(got, contract.VolumeLib).Image.Reference, config.Image)
	expect(t, "subPath", got.Spec.Containers[0].VolumeMounts[1].SubPath, "oakum/lib")
}

func TestTheSidecarNeverTakesAPortThatThePodMayNeed(t *testing.T) {
	config := DefaultConfig()
	config.Sidecar = true
	for _, spec := range []string{oneContainer + "\nhostNetwork: true", "containers: [{name: a, ports: [{containerPort: 9791}]}]"} {
		result := Pod(newPod(t, spec), Namespace{}, config)
		expectWarning(t, result, "no agent sidecar")
		expect(t, "sidecar's volume", volume(result.Pod, podInfoVolume), nil)
	}
}

func TestAPodWithTooManyContainersIsLeftAlone(t *testing.T) {
	pod := newPod(t, oneContainer)
	pod.Spec.Containers = make([]corev1.Container, maxContainers+1)
	result := inject(pod)
	expectSameSpec(t, result.Pod, pod)
	expectWarning(t, result, "more than 100 containers")
}

func randomPod(t *testing.T, random *rand.Rand) *corev1.Pod {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	spec := "containers:\n"
	for i := range 1 + random.IntN(4) {
		spec += fmt.Sprintf("- {name: c%d, image: shop, env: [%s %s], resources: {%s}}\n", i,
			pick("", "{name: LD_PRELOAD},", "{name: LD_PRELOAD, value: a.so},", "{name: LD_PRELOAD, valueFrom: {secretKeyRef: {key: k}}},",
				"{name: LD_PRELOAD, valueFrom: {secretKeyRef: {key: k, optional: true}}},"),
			pick("", "{name: OAKUM_MODE, value: observe}", "{name: OAKUM_SPILL_LIMIT, value: 1G}", "{name: OAKUM_STATS_DIR, value: /x}"),
			pick("", "limits: {ephemeral-storage: 3Gi}", "limits: {memory: 1Gi}, requests: {cpu: 1}"))
	}
	return newPod(t, spec, contract.AnnotationMode, pick("observe", "tolerate", "tolerate", "bad"), contract.AnnotationSpillLimit, pick("1Mi", "3G"))
}

func TestInjectingRandomPodsIsIdempotentAndLeavesThemValid(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		config := DefaultConfig()
		config.Sidecar = random.IntN(2) == 0
		pod := randomPod(t, random)
		before := pod.DeepCopy()
		once := Pod(pod, Namespace{}, config).Pod
		expect(t, "the input is untouched", equality.Semantic.DeepEqual(pod, before), true)
		if patch, err := Patch(once, Pod(once, Namespace{}, config).Pod); err != nil || len(patch) > 0 {
			t.Fatalf("a second pass over %v gave %v, %v", pod, patch, err)
		}

		var caps resource.Quantity
		names := map[string]bool{}
		for _, container := range slices.Concat(once.Spec.InitContainers, once.Spec.Containers) {
			expect(t, container.Name+" is a duplicate", names[container.Name], false)
			names[container.Name] = true
			for _, mount := range container.VolumeMounts {
				expect(t, mount.Name+" exists", volume(once, mount.Name) != nil, true)
				if mount.Name == contract.VolumeSpill {
					caps.Add(resource.MustParse(envValue(&container, envSpillLimit)))
				}
			}
		}
		if spill := volume(once, contract.VolumeSpill); spill != nil && spill.EmptyDir.SizeLimit.Cmp(caps) <= 0 {
			t.Fatalf("sizeLimit %v is not above the caps, %v", spill.EmptyDir.SizeLimit, &caps)
		}
	}
}
