/* Names the file behind a SIGBUS. The process, and often the file, is gone before user space could look. */
#include "programs.h"

#define TMPFS_MAGIC 0x01021994

struct found {
    __u64 address;
    __u64 offset;
    struct file *file;
};

static long note_file(struct task_struct *task, struct vm_area_struct *area, struct found *found)
{
    found->file = BPF_CORE_READ(area, vm_file);
    found->offset =
        found->address - BPF_CORE_READ(area, vm_start) + BPF_CORE_READ(area, vm_pgoff) * settings.page_size;
    return 0;
}

static void read_path(struct mapped_file *out, struct file *file)
{
    struct dentry *entry = BPF_CORE_READ(file, f_path.dentry);
    struct mount *mount = (void *)BPF_CORE_READ(file, f_path.mnt) - bpf_core_field_offset(struct mount, mnt);

    out->parts_in_mount = 0;
    for (__u32 i = 0; i < PATH_PARTS; i++) {
        /* A runtime mounts its own /dev/shm, perhaps on top of another. */
        for (int stacked = 0; stacked < 2 && entry == BPF_CORE_READ(mount, mnt.mnt_root); stacked++) {
            if (!out->parts_in_mount)
                out->parts_in_mount = i;
            if (mount == BPF_CORE_READ(mount, mnt_parent))
                return;
            entry = BPF_CORE_READ(mount, mnt_mountpoint);
            mount = BPF_CORE_READ(mount, mnt_parent);
        }
        struct dentry *parent = BPF_CORE_READ(entry, d_parent);
        if (i && parent == entry)
            return;
        bpf_probe_read_kernel_str(out->names[i], sizeof(out->names[i]), BPF_CORE_READ(entry, d_name.name));
        out->parts = i + 1;
        entry = parent;
    }
}

VERIFIED_ONCE int describe_mapped_file(struct mapped_file *out, __u64 address)
{
    struct found found = {.address = address};

    if (!out || settings.skips_sigbus_files || !find_mapping(address, note_file, &found) || !found.file)
        return 0;

    struct file *file = found.file;
    struct super_block *system = BPF_CORE_READ(file, f_inode, i_sb);
    struct shmem_sb_info *tmpfs = BPF_CORE_READ(system, s_fs_info);

    out->offset = found.offset;
    out->size = BPF_CORE_READ(file, f_inode, i_size);
    out->capacity_pages =
        BPF_CORE_READ(system, s_magic) == TMPFS_MAGIC ? BPF_CORE_READ(tmpfs, max_blocks) : 0;
    bpf_probe_read_kernel_str(out->file_system, sizeof(out->file_system),
                              BPF_CORE_READ(system, s_type, name));
    read_path(out, file);
    return 0;
}
