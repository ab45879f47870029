#include "unit.h"

#include "target/identity.h"

#define ID "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define OTHER "ffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff"
#define UID "1b2c3d4e-0000-4111-8222-333344445555"
#define U_ID "1b2c3d4e_0000_4111_8222_333344445555"
#define FORGED "99999999-0000-4111-8222-333344445555"

static void every_layout_gives_the_pod_and_its_container(void **state)
{
    static const char *const layouts[] = {
        "4:memory:/kubepods/burstable/pod" UID "/" ID "\n1:name=systemd:/kubepods/burstable/pod" UID "/" ID
        "\n0::/\n",
        "9:rdma:/\n4:memory:/kubepods.slice/kubepods-pod" U_ID ".slice/docker-" ID ".scope\n",
        "0::/kubepods.slice/kubepods-besteffort.slice/kubepods-besteffort-pod" U_ID ".slice/crio-" ID
        ".scope\n",
        "0::/system.slice/containerd.service/kubepods-burstable-pod" U_ID ".slice:cri-containerd:" ID "\n",
        /* From the agent's own cgroup namespace. */
        "0::/../../pod" UID "/" ID "\n",
        "0::/../../kubepods-burstable-pod" U_ID ".slice/cri-containerd-" ID ".scope\n",
        /* A node that is a container itself, and a pod that makes cgroups of its own. */
        "0::/docker/" OTHER "/kubelet/kubepods/pod" UID "/" ID "\n",
        "0::/kubepods/pod" UID "/" ID "/kubepods/pod" FORGED "/" OTHER "\n",
    };

    for (size_t i = 0; i < sizeof(layouts) / sizeof(*layouts); i++) {
        struct identity identity = {0};

        identity_read_cgroups(&identity, layouts[i]);
        assert_string_equal(identity.pod_uid, UID);
        assert_string_equal(identity.container, ID);
    }
}

static void a_users_own_cgroup_is_no_pod(void **state)
{
    struct identity identity = {0};

    identity_read_cgroups(&identity, "0::/user.slice/user-7.slice/user@7.service/kubepods/pod" UID "\n");
    assert_string_equal(identity.pod_uid, "");
}

static void slurm_names_its_job_and_step_in_every_layout(void **state)
{
    static const char *const cases[][4] = {
        {"0::/\n6:freezer:/slurm_gpu-1/uid_7/job_12/step_batch\n", "12", "", "batch"},
        {"0::/system.slice/gpu-1_slurmstepd.scope/job_12/step_3+1/user/task_0\n", "12", "", "3+1"},
        {"0::/system.slice/slurmstepd.scope/sEKNKTV3WPV500/step_2/user/task_3\n", "", "sEKNKTV3WPV500", "2"},
        {"0::/system.slice/slurmstepd.scope/sEKNKTV3WPV500/step_0/user/job_9/step_1\n", "", "sEKNKTV3WPV500",
         "0"},
        {"0::/system.slice/slurmstepd.scope/job_12\n", "12", "", ""},
        {"0::/system.slice/slurmstepd.scope/system\n", "", "", ""},
        {"0::/system.slice/slurmd.service\n1:cpu:/job_12\n", "", "", ""},
        {"0::/user.slice/user-7.slice/user@7.service/slurmstepd.scope/job_12/step_0\n", "", "", ""},
    };

    for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
        struct identity identity = {0};

        identity_read_cgroups(&identity, cases[i][0]);
        assert_string_equal(identity.slurm.number, cases[i][1]);
        assert_string_equal(identity.slurm.sluid, cases[i][2]);
        assert_string_equal(identity.slurm.step, cases[i][3]);
        assert_string_equal(identity.job, *cases[i][1] ? cases[i][1] : cases[i][2]);
    }
}

static void a_python_process_is_named_by_its_script_or_module(void **state)
{
    static const char *const cases[][3] = {
        {"python3 train.py --lr 1", "python3", "train.py"},
        {"/opt/bin/python3.12 -u -X dev -Wignore /app/train.py", "pt_main_thread", "train.py"},
        {"python -m vllm.entrypoints.api_server", "python", "vllm.entrypoints.api_server"},
        {"python -uBmpkg.run x.py", "python", "pkg.run"},
        {"python -um pkg.run", "python", "pkg.run"},
        {"python --check-hash-based-pycs never -- a.py", "python", "a.py"},
        {"/usr/bin/python3 ./a_very_long_script_name.py", "a_very_long_scr", "a_very_long_script_name.py"},
        {"python serve.py", "VLLM::Worker", "VLLM::Worker"},
        {"python -c print(1) x.py", "python", "python"},
        {"python - x.py", "python", "python"},
        {"python -m", "python", "python"},
        {"./job x.py", "job", "job"},
    };

    for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
        char words[128] = "";
        struct buffer command = {words, strlen(cases[i][0]) + 1};
        struct identity identity = {0};
        struct process_ids ids = {0};

        for (size_t at = 0; cases[i][0][at]; at++)
            words[at] = (char)(cases[i][0][at] == ' ' ? '\0' : cases[i][0][at]);
        memcpy(ids.comm, cases[i][1], strlen(cases[i][1]));
        identity_read_script(&identity, &command);
        assert_string_equal(identity_name(&identity, &ids), cases[i][2]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_layout_gives_the_pod_and_its_container),
        cmocka_unit_test(a_python_process_is_named_by_its_script_or_module),
        cmocka_unit_test(a_users_own_cgroup_is_no_pod),
        cmocka_unit_test(slurm_names_its_job_and_step_in_every_layout),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
