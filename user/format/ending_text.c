#include "format/ending_text.h"

#include <ctype.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/signals.h"
#include "base/text.h"
#include "format/log_time.h"

#define PAGE_WAS_PRESENT 1

enum form_flag {
    IS_FIRST = 1 << 0,
    OF_LAUNCHER = 1 << 1,
    OF_KERNEL = 1 << 2,
    AT_START = 1 << 3,     /* the pattern begins the line, and its first field is the phrase to look for */
    OF_WHOLE_JOB = 1 << 4, /* whoever wrote the line is not what ended */
    LACKS_STATUS = 1 << 5,
};

#define KERNEL_CRASH(words, signal)                                                                          \
    {                                                                                                        \
        "%N[%p]" words, ENDING_SIGNAL, OF_KERNEL | IS_FIRST | AT_START, signal, NULL                         \
    }
#define SLURM_ENDING(words, kind)                                                                            \
    {                                                                                                        \
        " ON *CANCELLED AT %T " words, kind, OF_WHOLE_JOB, 0, NULL                                           \
    }

/* The first row that matches counts. %s is an exit status, or a signal's number with a minus; %S is a signal;
 * %T a time; %a an address and %M its module. The other letters are writer_take_fields()'s. */
static const struct form {
    const char *pattern;
    enum ending_kind kind;
    unsigned flags;
    int signal;
    const char *name;
} forms[] = {
    /* torchrun, torch.multiprocessing and PyTorch's loader */
    {"failed (exitcode: %s) local_rank: %l (pid: %p)", ENDING_STATUS, IS_FIRST | OF_LAUNCHER, 0, NULL},
    {"exitcode : %s (pid: %p)", ENDING_STATUS, OF_LAUNCHER | AT_START, 0, NULL},
    {"Sending process %p closing signal %S", ENDING_TORN_DOWN, OF_LAUNCHER, 0, NULL},
    {"SignalException: Process %p got signal: %S", ENDING_SIGNAL, OF_LAUNCHER, 0, "torchrun"},
    {"Exception: process %l terminated with signal %S", ENDING_SIGNAL, IS_FIRST | OF_LAUNCHER, 0, NULL},
    {"Exception: process %l terminated with exit code %s", ENDING_STATUS, IS_FIRST | OF_LAUNCHER, 0, NULL},
    {"DataLoader worker (pid %p) is killed by signal: %S", ENDING_SIGNAL, IS_FIRST, 0, LOADER_WORKER},
    /* DeepSpeed, Open MPI, vLLM and Ray */
    {"] exits with return code = %s", ENDING_STATUS, IS_FIRST | OF_LAUNCHER, 0, NULL},
    {"noticed that process rank %t with PID * on node %H exited on signal %S", ENDING_SIGNAL, IS_FIRST, 0,
     NULL},
    {"Worker %N pid %p died, exit code: %s", ENDING_STATUS, IS_FIRST, 0, NULL},
    {"Worker proc %N died unexpectedly", ENDING_STATUS, IS_FIRST | LACKS_STATUS, 0, NULL},
    {"killed due to the node running low on memory", ENDING_NO_HOST_MEMORY, OF_WHOLE_JOB, 0, "a worker"},
    {"killed due to memory pressure (OOM)", ENDING_NO_HOST_MEMORY, OF_WHOLE_JOB, 0, "a worker"},
    /* Slurm and Kubernetes */
    SLURM_ENDING("DUE TO TIME LIMIT", ENDING_TIME_LIMIT),
    SLURM_ENDING("DUE TO PREEMPTION", ENDING_PREEMPTED),
    SLURM_ENDING("DUE TO NODE FAILURE", ENDING_NODE_FAILURE),
    SLURM_ENDING("", ENDING_CANCELLED),
    {"error: Node failure on %H", ENDING_NODE_FAILURE, OF_WHOLE_JOB, 0, NULL},
    {"oom_kill event", ENDING_NO_HOST_MEMORY, OF_WHOLE_JOB, 0, NULL},
    {"oom-kill event", ENDING_NO_HOST_MEMORY, OF_WHOLE_JOB, 0, NULL},
    {"OOMKilled$", ENDING_NO_HOST_MEMORY, OF_WHOLE_JOB, 0, NULL},
    {"srun: error: %H: task* %t*: Out Of Memory", ENDING_NO_HOST_MEMORY, 0, 0, NULL},
    {"srun: error: %H: task* %t*: Exited with exit code %s", ENDING_STATUS, 0, 0, NULL},
    {"srun: error: %H: task* %t*: %S", ENDING_SIGNAL, 0, 0, NULL},
    /* The kernel */
    {"ut of memory: Killed process %p (%N)", ENDING_NO_HOST_MEMORY, OF_KERNEL, SIGKILL, NULL},
    {"Killed process %p (%N) total-vm", ENDING_NO_HOST_MEMORY, OF_KERNEL, SIGKILL, NULL},
    KERNEL_CRASH(": segfault at %A ip * error %E", SIGSEGV),
    KERNEL_CRASH(" general protection", SIGSEGV),
    KERNEL_CRASH(" trap invalid opcode", SIGILL),
    KERNEL_CRASH(" trap divide error", SIGFPE),
    /* Shells */
    {": line %x: %p %S", ENDING_SIGNAL, 0, 0, NULL},
    {"%S (core dumped)", ENDING_SIGNAL, AT_START, 0, NULL},
    {"Segmentation fault$", ENDING_SIGNAL, AT_START, SIGSEGV, NULL},
    {"Killed$", ENDING_SIGNAL, AT_START, SIGKILL, NULL},
};

/* For the rows that begin with a field, or with words that are too common to look for. */
static const char *const phrases[] = {"(pid: ",  ": segfault at ", "] general protection",
                                      "] trap ", "(core dumped)",  "Segmentation fault",
                                      "Killed"};
static const char *const job_forms[] = {"*** JOB ", "*** STEP ", "StepId="};

int ending_text_signal(const char *text)
{
    unsigned long number = strtoul(text, NULL, 10);

    for (int signal = 1; signal < SIGRTMIN; signal++) {
        const char *name = signal_abbreviation(signal), *description = name ? strsignal(signal) : NULL;

        if (number == (unsigned)signal || (description && text_starts(text, description)) ||
            (name && text_starts(text, "SIG") && text_starts(text + strlen("SIG"), name)))
            return signal;
    }
    return 0;
}

void ending_text_add_phrases(struct phrase_set *set, unsigned tag)
{
    for (const struct form *form = forms; form < forms + COUNT(forms); form++)
        if (!(form->flags & AT_START))
            phrase_set_add(set, form->pattern, pattern_start_length(form->pattern), tag);
    for (size_t i = 0; i < COUNT(phrases); i++)
        phrase_set_add(set, phrases[i], strlen(phrases[i]), tag);
}

static void read_crash(const char *text, const struct fields *fields, struct ending_text *ending)
{
    const char *address = fields->texts['A' - 'A'].start, *error = fields->texts['E' - 'A'].start;
    struct fields place = {0};

    ending->signal_code = !error                                        ? SI_KERNEL
                          : strtoul(error, NULL, 16) & PAGE_WAS_PRESENT ? SEGV_ACCERR
                                                                        : SEGV_MAPERR;
    ending->address = address ? strtoull(address, NULL, 16) : 0;
    if (pattern_find(strchr(text, ']'), " in %M[", &place))
        FIELD_TEXT(&place, 'M', ending->module);
}

static bool take_form(const char *text, const struct form *form, const struct fields *fields,
                      struct ending_text *ending)
{
    int64_t status = field_number(fields, 's', 0);
    const char *signal = fields->texts['S' - 'A'].start, *time = fields->texts['T' - 'A'].start;

    ending->signal = signal                         ? ending_text_signal(signal)
                     : status < 0 && status > -NSIG ? (int)-status
                                                    : form->signal;
    ending->status = status > 0 ? (int)(status & 0xff) : 0;
    ending->kind = form->kind == ENDING_STATUS && ending->signal ? ENDING_SIGNAL : form->kind;
    if (ending->kind <= ENDING_SIGNAL && !ending->signal && !ending->status && !(form->flags & LACKS_STATUS))
        return false;
    if (form->flags & (OF_WHOLE_JOB | LACKS_STATUS))
        ending->process = UNKNOWN_WRITER;
    /* A line that names a process by its pid is about another than its writer. */
    if (field_index(fields, 'p', -1) >= 0 && !(form->flags & AT_START)) {
        ending->process.rank = ending->process.local_rank = -1;
        *ending->process.name = '\0';
    }
    writer_take_fields(&ending->process, fields);
    if (form->name)
        TEXT_COPY(ending->process.name, form->name);
    ending->is_first = form->flags & IS_FIRST;
    ending->is_of_launcher = form->flags & OF_LAUNCHER;
    ending->is_of_kernel = form->flags & OF_KERNEL;
    if (time)
        log_time_read(time, &ending->time);
    if (ending->is_of_kernel && ending->kind == ENDING_SIGNAL)
        read_crash(text, fields, ending);
    for (size_t i = 0; i < COUNT(job_forms); i++)
        if (strstr(text, job_forms[i]))
            ending->slurm_job = strtoull(strstr(text, job_forms[i]) + strlen(job_forms[i]), NULL, 10);
    return true;
}

bool ending_text_read(const char *text, const struct writer *process, struct ending_text *ending)
{
    static struct phrase_set any;

    if (!any.count)
        ending_text_add_phrases(&any, 0);
    if (!phrase_set_find(&any, text, text + strlen(text), NULL, NULL))
        return false;
    text += strspn(text, " ");
    text += text_starts(text, "traps: ") ? strlen("traps: ") : 0;
    for (const struct form *form = forms; form < forms + COUNT(forms); form++) {
        struct fields fields = {0};

        *ending = (struct ending_text){.process = *process};
        if ((form->flags & AT_START ? pattern_match : pattern_find)(text, form->pattern, &fields) &&
            take_form(text, form, &fields, ending))
            return true;
    }
    return false;
}
