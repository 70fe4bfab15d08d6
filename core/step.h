/* What one stage of a state machine tells its dispatcher. */
#ifndef CORE_STEP_H
#define CORE_STEP_H

enum step {
    STEP_CONTINUE, /* run the present stage, which may be a new one */
    STEP_WAIT,     /* the machine's task will be scheduled */
    STEP_DONE,
};

#endif
