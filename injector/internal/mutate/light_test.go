package mutate

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"oakum.io/oakum/injector/contract"
)

func TestInjectionAddsOneInstallerAndOneInspectorForEachImage(t *testing.T) {
	imageVolumes := DefaultConfig()
	imageVolumes.Delivery = DeliveryImageVolume
	for containers, inspectors := range map[string]int{
		"{name: a, image: shop}": 1,
		"{name: a, image: shop}, {name: b, image: shop}, {name: c, image: shop}":                            1,
		"{name: a, image: shop}, {name: b, image: cache}, {name: c, image: shop}":                           2,
		"{name: a, image: shop}, {name: istio-proxy, image: mesh}, {name: vault-agent, image: vault}":       1,
		"{name: a, image: shop, env: [{name: LD_PRELOAD}]}":                                                 0,
		"{name: a, image: shop, envFrom: [{secretRef: {name: a}}]}, {name: b, image: shop, workingDir: /b}": 1,
	} {
		pod := newPod(t, "containers: ["+containers+"]")
		got := inject(pod).Pod
		expect(t, "init containers for "+containers, len(got.Spec.InitContainers), 1+inspectors)
		expect(t, "containers for "+containers, len(got.Spec.Containers), len(pod.Spec.Containers))
		expect(t, "init containers with image volumes", len(Pod(pod, Namespace{}, imageVolumes).Pod.Spec.InitContainers), inspectors)
	}
}

func TestASharedInspectorKeepsEachContainersSourcesApart(t *testing.T) {
	inspector := inject(newPod(t, `containers:
- {name: a, image: shop, envFrom: [{configMapRef: {name: one}}, {prefix: DB_, secretRef: {name: cannot-hold-it}}]}
- {name: b, image: shop, imagePullPolicy: Always, envFrom: [{prefix: LD_, configMapRef: {name: two}}]}`)).Pod.Spec.InitContainers[1]
	got := fmt.Sprint(inspector.Args, inspector.ImagePullPolicy)
	for _, source := range inspector.EnvFrom {
		got += " " + source.Prefix + source.ConfigMapRef.Name
	}
	expect(t, "the inspector", got, "[/oakum/preload/a/liboakum.so /oakum/preload/b/liboakum.so]Always CONTAINER_0_one CONTAINER_1_LD_two")
}

func TestAPlatformsSidecarIsInjectedOnlyIfItIsNamed(t *testing.T) {
	const spec = "containers: [{name: app}, {name: istio-proxy}]"
	expect(t, "skipped", inject(newPod(t, spec)).Pod.Annotations[contract.AnnotationSkipped], "istio-proxy=not_selected")
	expect(t, "injected", inject(newPod(t, spec, contract.AnnotationContainers, "istio-proxy")).Pod.Annotations[contract.AnnotationInjected], "istio-proxy")
}

func TestInitContainersHoldLittleAndNeverMoreThanThePodsOwn(t *testing.T) {
	const large = "{requests: {cpu: 2, memory: 4Gi}, limits: {cpu: 4, memory: 4Gi}}"
	for _, c := range []struct{ own, limits, want string }{
		{large, "", "10m/200m 32Mi/32Mi"},
		{"{requests: {cpu: 5m, memory: 8Mi}, limits: {memory: 20Mi}}", "", "5m/0 8Mi/20Mi"},
		{"{}", "", "0/0 0/0"},
		{large, "[{type: Container, min: {cpu: 500m, memory: 20Mi}}, {type: Pod, min: {memory: 1Gi}}]", "500m/500m 32Mi/32Mi"},
		{large, "[{type: Container, maxLimitRequestRatio: {cpu: 2}}]", "200m/200m 32Mi/32Mi"},
		{large, "unknown", "2/4 4Gi/4Gi"},
	} {
		namespace := Namespace{LimitsUnknown: c.limits == "unknown"}
		if err := yaml.UnmarshalStrict([]byte(c.limits), &namespace.Limits); err != nil && !namespace.LimitsUnknown {
			t.Fatal(err)
		}
		for _, added := range Pod(newPod(t, "containers: [{name: a, resources: "+c.own+"}]"), namespace, DefaultConfig()).Pod.Spec.InitContainers {
			requests, limits := added.Resources.Requests, added.Resources.Limits
			expect(t, fmt.Sprint(added.Name, c), fmt.Sprintf("%v/%v %v/%v", requests.Cpu(), limits.Cpu(), requests.Memory(), limits.Memory()), c.want)
		}
	}
}

func TestOurContainersNameASeccompProfileOnlyIfThePodDoes(t *testing.T) {
	config := DefaultConfig()
	config.Sidecar = true
	for spec, want := range map[string]bool{
		oneContainer: false, // as OpenShift's anyuid demands
		oneContainer + "\nsecurityContext: {seccompProfile: {type: RuntimeDefault}}":                 false,
		oneContainer + "\nsecurityContext: {seccompProfile: {type: Localhost, localhostProfile: a}}": true,
		"containers: [{name: a, securityContext: {seccompProfile: {type: RuntimeDefault}}}]":         true,
	} {
		for _, added := range Pod(newPod(t, spec), Namespace{}, config).Pod.Spec.InitContainers {
			expect(t, added.Name+" has a profile with "+spec, added.SecurityContext.SeccompProfile != nil, want)
		}
	}
}

func TestAContainerWithItsOwnAppArmorProfileIsInjectedOnlyIfItIsNamed(t *testing.T) {
	const (
		own        = "securityContext: {appArmorProfile: {type: Localhost, localhostProfile: shop}}"
		annotation = corev1.DeprecatedAppArmorBetaContainerAnnotationKeyPrefix + "app"
	)
	config := DefaultConfig()
	config.Sidecar = true
	for _, pod := range []*corev1.Pod{
		newPod(t, oneContainer+"\n"+own), newPod(t, "containers: [{name: app, "+own+"}]"), newPod(t, oneContainer, annotation, "localhost/shop"),
	} {
		result := inject(pod)
		expectSameSpec(t, result.Pod, pod)
		expectWarning(t, result, "AppArmor")
		expect(t, "skipped", result.Pod.Annotations[contract.AnnotationSkipped], "app=conflict")

		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, contract.AnnotationContainers, "app")
		added := Pod(pod, Namespace{}, config).Pod.Spec.InitContainers
		expect(t, "init containers", len(added), 3)
		for _, container := range added {
			// A node without AppArmor refuses a pod that names any profile, so only an inherited one is replaced.
			profile := container.SecurityContext.AppArmorProfile
			expect(t, container.Name+" has the runtime's profile", profile != nil && profile.Type == corev1.AppArmorProfileTypeRuntimeDefault, pod.Spec.SecurityContext != nil)
		}
	}
	for _, pod := range []*corev1.Pod{
		newPod(t, "containers: [{name: app, securityContext: {appArmorProfile: {type: RuntimeDefault}}}]\n"+own),
		newPod(t, oneContainer+"\n"+own, annotation, "runtime/default"),
	} {
		expect(t, "injected", inject(pod).Pod.Annotations[contract.AnnotationInjected], "app")
	}
}

func TestOurImageRunsAsThePodsUserUnlessThatIsRoot(t *testing.T) {
	for user, want := range map[int]int64{1000: 1000, 0: imageUser} {
		got := inject(newPod(t, fmt.Sprintf("containers: [{name: a, securityContext: {runAsUser: %d}}]", user))).Pod
		expect(t, "the installer's user", *got.Spec.InitContainers[0].SecurityContext.RunAsUser, want)
	}
}

func TestNothingIsRunFromTheKubeletsDirectory(t *testing.T) {
	expect(t, "the library's medium", volume(inject(newPod(t, oneContainer)).Pod, contract.VolumeLib).EmptyDir.Medium, corev1.StorageMediumMemory)
}

func TestContainersShareAPodsMemoryLimit(t *testing.T) {
	for spec, want := range map[string]string{
		"containers: [{name: a}]":            "",
		"containers: [{name: a}, {name: b}]": "400Mi 400Mi",
		"containers: [{name: a, resources: {requests: {memory: 500Mi}}}, {name: b}]":             "600Mi 200Mi",
		"containers: [{name: a}, {name: b, resources: {limits: {memory: 250Mi}}}]":               "600Mi",
		"containers: [{name: a}, {name: b, resources: {limits: {memory: 1000Mi}}}]":              "400Mi",
		"containers: [{name: a}]\ninitContainers: [{name: b, restartPolicy: Always}, {name: c}]": "400Mi",
	} {
		var targets []string
		for _, container := range inject(newPod(t, spec+"\nresources: {limits: {memory: 1000Mi}}")).Pod.Spec.Containers {
			targets = append(targets, envValue(&container, envMemoryTarget))
		}
		expect(t, "targets for "+spec, strings.TrimSpace(strings.Join(targets, " ")), want)
	}
}

func TestASandboxIsInjectedOnlyIfASidecarCanSeeIntoIt(t *testing.T) {
	config := DefaultConfig()
	config.Sidecar, config.Delivery = true, DeliveryImageVolume
	for _, class := range []string{"gvisor", "kata-qemu"} {
		pod := newPod(t, oneContainer+"\nruntimeClassName: "+class)
		result := inject(pod)
		expectSameSpec(t, result.Pod, pod)
		expectWarning(t, result, "agent.mode=sidecar")
		expect(t, "reason", contract.ReadRecord(result.Pod.Annotations).Skipped["app"], contract.SkipSandboxed)
		expect(t, "first init container", Pod(pod, Namespace{}, config).Pod.Spec.InitContainers[0].Name, contract.InstallContainer)
	}
}
