/* A test double of a libnccl that is too old to be packaged. It only tells its version. */
int ncclGetVersion(int *version);
int ncclGetUniqueId(void *id);
const char *ncclGetErrorString(int result);
int ncclCommInitRank(void);

int ncclGetVersion(int *version)
{
    *version = 20304;
    return 0;
}

int ncclGetUniqueId(void *id)
{
    (void)id;
    return 1;
}

int ncclCommInitRank(void)
{
    return 1;
}

const char *ncclGetErrorString(int result)
{
    (void)result;
    return "this is a test double";
}
